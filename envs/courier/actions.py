"""The actions, and the contest's strict way to write them."""

import re
from dataclasses import dataclass
from enum import StrEnum

from dispatchlab.envs.replies import MAX_SCRATCH_CHARS
from dispatchlab.envs.transcript import TurnForm


class Action(StrEnum):
    """One step of the robot. Each value is the word that an answer uses for it."""

    UP = "UP"
    DOWN = "DOWN"
    LEFT = "LEFT"
    RIGHT = "RIGHT"
    WAIT = "WAIT"
    PICK = "PICK"
    DROP = "DROP"
    CHARGE = "CHARGE"


UP, DOWN, LEFT, RIGHT, WAIT, PICK, DROP, CHARGE = ACTIONS = tuple(action.value for action in Action)
HEADINGS = {UP: (-1, 0), DOWN: (1, 0), LEFT: (0, -1), RIGHT: (0, 1)}

Actions = tuple[str, ...]

_EMPTY_CREDIT = 0.6
"""Silence is legal, so it ranks above all that is malformed, but it is no easy way to full marks."""


def parse_answer(answer: str) -> Actions:
    """The contest's strict form. A `ValueError` names the cause."""
    actions = tuple(answer.removesuffix(";").split(";")) if answer else ()
    for number, action in enumerate(actions, start=1):
        if action in ACTIONS:
            continue
        if action.upper() in ACTIONS:
            cause = "actions are upper case"
        elif re.search(r"[\s,]", action):
            cause = "actions are joined by ; alone, with no spaces or commas"
        else:
            cause = f"the actions are {' '.join(ACTIONS)}"
        raise ValueError(f"action {number} is {action[:20]!r}; {cause}")
    return actions


@dataclass(frozen=True)
class Reading:
    actions: Actions
    form: TurnForm
    flaw: str | None = None


def read_answer(answer: str, concise: bool = True) -> Reading:
    try:
        actions = parse_answer(answer)
    except ValueError as error:
        return malformed(answer, str(error))
    return Reading(actions, TurnForm(1.0 if actions else _EMPTY_CREDIT, concise))


def malformed(answer: str, cause: str) -> Reading:
    parts = answer.split(";")
    legal, named = sum(part in ACTIONS for part in parts), sum(each in answer for each in ACTIONS)
    brevity = MAX_SCRATCH_CHARS / (MAX_SCRATCH_CHARS + len(answer))
    # It varies finely, so that an untrained model rarely ties.
    credit = 0.25 * legal / len(parts) + 0.15 * named / len(ACTIONS) + 0.1 * brevity
    return Reading((), TurnForm(credit, concise=False), f"malformed answer: {cause}")
