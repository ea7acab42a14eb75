"""Keeping text from files and models from acting on the terminal."""

import sys
from io import TextIOWrapper
from unicodedata import category

_KEPT = "\n\u200c\u200d"
"""The two joiners are part of the spelling in Indic scripts, Persian and emoji."""


def escape_what_stdout_lacks() -> None:
    """Have a character that the console's encoding lacks printed as an escape, as stderr always does."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    return "".join(char if _is_harmless(char) else ascii(char)[1:-1] for char in text)


def _is_harmless(char: str) -> bool:
    return char.isprintable() or char in _KEPT or category(char) == "Zs"


def caption(text: str, longest: int) -> str:
    """One short line, for a drawing."""
    line = printable(text.replace("\n", " "))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def duration(seconds: float) -> str:
    """As a person would say it: `40 s`, `12 min` or `2 h 05 min`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"
