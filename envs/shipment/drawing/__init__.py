"""Pictures of a finished episode."""
