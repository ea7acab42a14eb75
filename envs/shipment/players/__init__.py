"""Scripted policies: the reference, baselines, teachers and exploits."""
