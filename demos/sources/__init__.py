"""Sources of verified demos: executing calls on read-only tools."""
