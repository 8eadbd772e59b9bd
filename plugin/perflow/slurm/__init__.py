"""Queries Slurm about jobs, and runs the private cluster of `perflow sandbox`."""
