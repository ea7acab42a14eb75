"""One shot: the scenario in the prompt, every action in one reply."""

from dataclasses import dataclass

from dispatchlab.envs.courier import prompts
from dispatchlab.envs.courier.actions import Reading, read_answer
from dispatchlab.envs.courier.grading import facts_of
from dispatchlab.envs.courier.replies import read_reply
from dispatchlab.envs.courier.world import World
from dispatchlab.envs.transcript import Facts, Message


@dataclass(frozen=True)
class View:
    world: World
    mode: str


def read(reply: str, mode: str) -> Reading:
    return read_answer(reply) if mode == "contest" else read_reply(reply)


class CourierEpisode:
    def __init__(self, world: World, subtask: int, mode: str) -> None:
        self._view, self._subtask = View(world, mode), subtask
        self._reading: Reading | None = None

    def opening(self) -> list[Message]:
        return [
            Message(role="system", content=prompts.RULES[self._view.mode]),
            Message(role="user", content=prompts.describe(self._view.world)),
        ]

    def view(self) -> View:
        return self._view

    def step(self, reply: str) -> None:
        self._reading = self._reading or read(reply, self._view.mode)

    def finish(self) -> Facts:
        return facts_of(self._view.world, self._subtask, self._reading)
