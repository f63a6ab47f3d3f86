"""Errors, concurrency, hashing, paths, and JSON and YAML documents."""
