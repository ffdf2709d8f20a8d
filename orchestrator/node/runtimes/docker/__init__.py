"""Docker, through its command, so that the account's contexts and logins apply."""
