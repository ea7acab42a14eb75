"""Trying to cheat a curriculum's rewards: with the listed exploits, and with a search for others."""
