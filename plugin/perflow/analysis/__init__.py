"""Queries in, typed results out. Nothing here prints."""
