"""`pack` and `stage --from`: carrying what a lock pins to nodes that have no internet."""
