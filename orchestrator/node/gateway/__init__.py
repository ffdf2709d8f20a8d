"""The gateway and the sidecars, as a node runs them."""
