"""The operating system, and what every operation is given."""
