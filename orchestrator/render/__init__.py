"""From a Deployment to the files of a target: the bundle, Kubernetes manifests or Slurm jobs."""
