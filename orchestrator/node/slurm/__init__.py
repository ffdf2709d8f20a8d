"""What `render --target slurm` runs: on the login node, in a job's batch step, and in each of its ranks."""
