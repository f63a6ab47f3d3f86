"""Tasks: the prompts, and how demos and answers are parsed and checked."""
