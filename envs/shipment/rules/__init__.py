"""The state of a crisis, how it changes, what the agent is shown of it, and what it is worth."""
