"""Caddy's configuration, as JSON. The laptop writes a guard's, and a node its gateway's."""
