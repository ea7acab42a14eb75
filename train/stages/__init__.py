"""Running the stages of a plan: training, val, checkpoints, logs and the terminal."""
