"""What a run lost its time to. Each rule looks at a picture of the run, and may yield findings."""
