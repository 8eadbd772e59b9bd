"""Running Snakemake, and what its rules call."""
