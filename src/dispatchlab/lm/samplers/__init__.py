"""The one-method `Sampler`, and those that need no token tree."""
