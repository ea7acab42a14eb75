"""One shot: the task in the prompt, the plan in one reply."""

from dataclasses import dataclass

from dispatchlab.envs.pack_route import prompts
from dispatchlab.envs.pack_route.grading import facts_of
from dispatchlab.envs.pack_route.plans import parse_plan
from dispatchlab.envs.pack_route.task import Instance, PackRouteTask, Plan
from dispatchlab.envs.transcript import Facts, Message, TurnForm


@dataclass(frozen=True)
class CoarseView:
    instance: Instance


class OneShotEpisode:
    def __init__(self, task: PackRouteTask, mode: str) -> None:
        self._task = task
        self._mode = mode
        self.plan: Plan | None = None
        self._form: TurnForm | None = None

    def opening(self) -> list[Message]:
        instance = self._task.instance
        if self._mode == "coarse":
            description = prompts.describe_coarsely(instance)
        else:
            small = len(instance.stops) <= prompts.FULL_MATRIX_STOPS
            description = prompts.describe(instance, small or self._mode == "full_matrix")
        return [Message(role="system", content=prompts.RULES), Message(role="user", content=description)]

    def view(self) -> Instance | CoarseView:
        return CoarseView(self._task.instance) if self._mode == "coarse" else self._task.instance

    def step(self, reply: str) -> None:
        if self._form is None:
            self.plan, self._form = parse_plan(reply)

    def finish(self) -> Facts:
        return facts_of(self._task, self.plan, self._form)
