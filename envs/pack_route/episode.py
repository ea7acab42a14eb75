"""One shot: the task in the prompt, the plan in one reply."""

from dispatchlab.envs.pack_route import prompts
from dispatchlab.envs.pack_route.plans import parse_plan
from dispatchlab.envs.pack_route.rules import feasibility, grade, inspect
from dispatchlab.envs.pack_route.task import Instance, PackRouteTask, Plan
from dispatchlab.envs.transcript import Facts, Message, Outcome, TurnForm


class OneShotEpisode:
    def __init__(self, task: PackRouteTask, full_matrix: bool) -> None:
        self._task = task
        self._full_matrix = full_matrix
        self._plan: Plan | None = None
        self._forms: tuple[TurnForm, ...] = ()

    def opening(self) -> list[Message]:
        description = prompts.describe(self._task.instance, self._full_matrix)
        return [Message(role="system", content=prompts.RULES), Message(role="user", content=description)]

    def view(self) -> Instance:
        return self._task.instance

    def step(self, reply: str) -> None:
        if not self._forms:
            self._plan, form = parse_plan(reply)
            self._forms = (form,)

    def finish(self) -> Facts:
        instance = self._task.instance
        inspection = inspect(instance, self._plan or ())
        metrics = {"valid": inspection.valid, "cost_s": inspection.cost_s if inspection.valid else None}
        return Facts(
            outcome=Outcome(grade(inspection, self._task.reference), inspection.valid, metrics),
            forms=self._forms,
            progress=feasibility(inspection, instance),
            items=len(instance.stops),
        )
