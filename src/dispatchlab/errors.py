"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError

_MOST_CHOICES = 12


class InputError(ValueError):
    """A bad flag, file or folder. The message names the place and the cause."""


class TrainingError(RuntimeError):
    """Training went wrong in a way that its curves would not show."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and suggest the nearest one."""
    choices = list(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    listed = ", ".join(choices[:_MOST_CHOICES]) + ", ..." * (len(choices) > _MOST_CHOICES)
    hint = f"did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"choose from {listed}"
    return f"unknown {kind} {name!r}; {hint}"


def first_problem(error: ValidationError) -> str:
    """The first of pydantic's findings, as `key.path: cause`."""
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error" and isinstance(problem["input"], str | int | float):
        cause += f", not {problem['input']!r:.60}"
    key = ".".join(str(part) for part in problem["loc"])
    return f"{key}: {cause}" if key else cause
