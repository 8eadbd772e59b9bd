"""What Slurm says of a job, and the private cluster."""
