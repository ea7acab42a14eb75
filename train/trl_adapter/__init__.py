"""All that knows TRL: its trainer, its arguments, and every use of a private name."""
