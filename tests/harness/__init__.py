"""What the tests drive PerFlow with."""
