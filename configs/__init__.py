"""The shipped curricula and profiles."""
