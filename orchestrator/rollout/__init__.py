"""Commands that change the nodes."""
