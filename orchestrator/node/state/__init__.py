"""What a node keeps of a deployment: its record, releases, secrets, lock and servers' folders."""
