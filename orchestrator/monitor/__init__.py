"""Commands that read the nodes, and change nothing on them."""
