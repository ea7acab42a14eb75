"""Keeping text from files and models from acting on the terminal."""


def printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def caption(text: str, longest: int) -> str:
    """One short line, for a drawing."""
    line = printable(text.replace("\n", " "))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"
