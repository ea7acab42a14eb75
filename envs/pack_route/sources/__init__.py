"""Where days come from: made-up routes, public data, and a user's own tables."""
