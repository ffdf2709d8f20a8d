"""`pack` and `stage`: bringing what a lock pins to the nodes, also to those that have no internet."""
