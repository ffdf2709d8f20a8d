"""Docker and Podman, through their commands, so that the account's contexts and logins apply."""
