"""One shot: the task in the prompt, the plan in one reply."""

from dispatchlab.envs.pack_route import prompts
from dispatchlab.envs.pack_route.grading import facts_of
from dispatchlab.envs.pack_route.plans import parse_plan
from dispatchlab.envs.pack_route.task import Instance, PackRouteTask, Plan
from dispatchlab.envs.transcript import Facts, Message, TurnForm


class OneShotEpisode:
    def __init__(self, task: PackRouteTask, full_matrix: bool) -> None:
        self._task = task
        self._full_matrix = full_matrix
        self.plan: Plan | None = None
        self._form: TurnForm | None = None

    def opening(self) -> list[Message]:
        description = prompts.describe(self._task.instance, self._full_matrix)
        return [Message(role="system", content=prompts.RULES), Message(role="user", content=description)]

    def view(self) -> Instance:
        return self._task.instance

    def step(self, reply: str) -> None:
        if self._form is None:
            self.plan, self._form = parse_plan(reply)

    def finish(self) -> Facts:
        return facts_of(self._task, self.plan, self._form)
