"""The token tree, on which text that rollouts share is computed once: to sample, and to update."""
