"""Why one side is slower than the other: each run as a budget, then causes and other changes."""
