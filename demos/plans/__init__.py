"""Plans: laying out the calls of a multi-step demo, and wording its query."""
