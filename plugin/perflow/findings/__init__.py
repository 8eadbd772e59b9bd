"""The stage after summarizing: rules read a run's published tables, and say what it lost."""
