git: Git cannot supply the commit that `diff --against` names.
host-network: Pods use the node's network, where the NetworkPolicy does not guard the ranks' sockets.
kubernetes-unsupported: The profile asks for something that the Kubernetes manifests cannot express.
storage-class: Several pods share a claim of the cluster's default storage class, which may be unable to.
unchecked-weights: The lock pins a folder of the nodes, and pods or Slurm jobs would not check it.
