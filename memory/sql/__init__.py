"""The SQL database, which is the source of truth for stored demos."""
