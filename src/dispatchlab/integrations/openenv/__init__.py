"""Any environment, served to OpenEnv's clients. Needs the extra `openenv`."""
