git: Git cannot supply the commit that `diff --against` names.
host-network: Pods use the node's network, where the NetworkPolicy does not guard the ranks' sockets.
kubernetes-unsupported: The profile asks for something that the Kubernetes manifests cannot express.
storage-class: Several pods share one claim, and the cluster's default storage class may not support that.
unchecked-weights: The lock has hashes for a folder on the nodes, but pods and Slurm jobs would not check them.
