"""`init --model`: from a repository's name to a profile and its lock."""
