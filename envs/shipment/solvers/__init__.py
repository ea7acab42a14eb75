"""The reference's searches for the best moves of a turn."""
