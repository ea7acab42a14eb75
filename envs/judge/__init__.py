"""Reads a message to a customer by rule. `verdict.py` is the way in."""
