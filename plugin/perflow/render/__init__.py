"""Results in, text out. Nothing here queries."""
