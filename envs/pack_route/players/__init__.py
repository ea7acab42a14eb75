"""The scripted players: baselines, teachers and exploits."""
