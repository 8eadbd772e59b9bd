"""Turns results into text and pages. Nothing here runs a query."""
