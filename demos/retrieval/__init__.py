"""Deciding whether memory covers a query, and retrieving the demos to show."""
