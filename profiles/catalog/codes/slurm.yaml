slurm-unsupported: The profile asks for something that a Slurm job cannot do.
slurm-failed: One of Slurm's own commands failed.
