"""One HTML page on what a run has learned."""
