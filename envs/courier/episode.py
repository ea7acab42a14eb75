"""One shot: the scenario in the prompt, every action in one reply."""

from dataclasses import dataclass
from itertools import zip_longest
from math import isclose

from dispatchlab.envs.courier import prompts
from dispatchlab.envs.courier.actions import Action, Reading, read_answer
from dispatchlab.envs.courier.full_prompt import full_rules
from dispatchlab.envs.courier.grading import facts_of
from dispatchlab.envs.courier.replies import read_reply
from dispatchlab.envs.courier.simulation import Result, simulate
from dispatchlab.envs.courier.world import World
from dispatchlab.envs.transcript import ActionResult, Facts, Message


@dataclass(frozen=True)
class View:
    world: World
    mode: str


def read(reply: str, mode: str) -> Reading:
    return read_reply(reply) if mode == "traced" else read_answer(reply)


class CourierEpisode:
    def __init__(self, world: World, subtask: int, mode: str) -> None:
        self._view, self._subtask = View(world, mode), subtask
        self._reading: Reading | None = None
        self._result = simulate(world, ())

    def opening(self) -> list[Message]:
        return [
            Message(role="system", content=prompts.RULES[self._view.mode]),
            Message(role="user", content=prompts.describe(self._view.world)),
        ]

    def full_opening(self) -> list[Message]:
        return [
            Message(role="system", content=full_rules(self._view.world, self._view.mode)),
            *self.opening()[1:],
        ]

    def view(self) -> View:
        return self._view

    def step(self, reply: str) -> None:
        if self._reading is None:
            self._reading = read(reply, self._view.mode)
            self._result = simulate(self._view.world, self._reading.actions)

    def last_actions(self) -> list[ActionResult]:
        return [] if self._reading is None else results_of(self._reading, self._result)

    def finish(self) -> Facts:
        return facts_of(self._view.world, self._subtask, self._reading, self._result)


def results_of(reading: Reading, result: Result) -> list[ActionResult]:
    if reading.flaw:
        return [ActionResult(None, error=reading.flaw)]
    steps = zip_longest(reading.actions, result.invalid_odds)
    return [_result_of(Action(action), invalid_odds) for action, invalid_odds in steps]


def _result_of(action: Action, invalid_odds: float | None) -> ActionResult:
    if invalid_odds is None:
        return ActionResult(action, error="not run: the episode had ended")
    if isclose(invalid_odds, 1):
        return ActionResult(action, error="invalid")
    return ActionResult(action, f"invalid with odds {invalid_odds:.3g}" if invalid_odds else "")
