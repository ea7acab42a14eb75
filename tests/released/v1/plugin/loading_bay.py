from collections.abc import Sequence
from random import Random

from dispatchlab.envs import Environment, Facts, Message, Outcome, Script, Task, TurnForm

STOPS = {"easy": 3, "hard": 8}
RULES = "The last stop's parcel is loaded first. Reply with the stops in loading order, as in C B A."


class Round(Task):
    stops: tuple[str, ...]


class Loading:
    """An episode. Whatever the reply, it never raises and always ends."""

    def __init__(self, task: Round) -> None:
        self.stops = task.stops
        self.reply = ""

    def opening(self) -> Sequence[Message]:
        return [Message(role="system", content=RULES), Message(role="user", content=" ".join(self.stops))]

    def view(self) -> tuple[str, ...]:
        """What the prompt has shown, so that scripts need not parse it."""
        return self.stops

    def step(self, reply: str) -> str | None:
        self.reply = reply
        return None  # or the next observation, for another turn

    def finish(self) -> Facts:
        loaded = self.reply.split()
        complete = sorted(loaded) == sorted(self.stops)
        in_place = sum(got == wanted for got, wanted in zip(loaded, reversed(self.stops))) / len(self.stops)
        # Partial credit keeps an untrained model's rollouts from all earning the same.
        named = sum(stop in self.reply for stop in self.stops) / len(self.stops)
        return Facts(
            Outcome(score=float(complete and in_place == 1), flaw=None if complete else "not each stop once"),
            forms=(TurnForm(syntax=1.0 if complete else named / 2, concise=complete),),
            progress=in_place,
        )


class LoadingBay(Environment[Round]):
    name = "loading_bay"
    task_type = Round
    modes = ("one_shot",)
    tiers = tuple(STOPS)
    policies = {
        "reference": Script(lambda now: " ".join(reversed(now.view))),
        "idle": Script(lambda now: ""),
        "random": Script(lambda now: " ".join(now.random().sample(now.view, len(now.view)))),
    }

    def generate(self, tier: str, task_id: str, random: Random) -> Round:
        return Round(id=task_id, stops=tuple(random.sample("ABCDEFGHIJKLMNOPQRSTUVWXYZ", STOPS[tier])))

    def start(self, task: Round, mode: str) -> Loading:
        return Loading(task)
