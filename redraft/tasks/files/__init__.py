"""Rows from a user's file, from the Hub or from a generator."""
