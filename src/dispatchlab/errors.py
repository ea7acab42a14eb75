"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class InputError(ValueError):
    """A bad flag, file or folder. The message names the place and the cause."""


class TrainingError(RuntimeError):
    """Training went wrong in a way that its curves would not show."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and suggest the nearest one."""
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return f"unknown {kind} {name!r}; {hint}"


def first_problem(error: ValidationError) -> str:
    """The first of pydantic's findings, as `key.path: cause`."""
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error" and isinstance(problem["input"], str | int | float):
        cause += f", not {problem['input']!r:.60}"
    key = ".".join(str(part) for part in problem["loc"])
    return f"{key}: {cause}" if key else cause
