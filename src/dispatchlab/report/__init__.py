"""One HTML page on what a run has learned, or on how two runs differ."""
