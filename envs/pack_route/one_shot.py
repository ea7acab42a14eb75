"""One shot: the task in the prompt, the plan in one reply."""

from dataclasses import dataclass

from dispatchlab.envs.pack_route import full_prompt, prompts
from dispatchlab.envs.pack_route.actions import SubmitPlan
from dispatchlab.envs.pack_route.grading import NO_PLAN, Assignment
from dispatchlab.envs.pack_route.plans import in_own_names, parse_plan
from dispatchlab.envs.pack_route.task import Instance, Plan
from dispatchlab.envs.transcript import ActionResult, Facts, Message, TurnForm


@dataclass(frozen=True)
class CoarseView:
    instance: Instance


class OneShotEpisode:
    def __init__(self, assignment: Assignment, mode: str) -> None:
        self._assignment, self._aliases, self._mode = assignment, assignment.aliases, mode
        self._shows_matrix = mode == "full_matrix" or prompts.shows_matrix(assignment.task.instance)
        self._unit = "minutes" if mode == "coarse" else "seconds"
        self.plan: Plan | None = None
        self._form: TurnForm | None = None

    def opening(self) -> list[Message]:
        instance = self._aliases.instance
        if self._mode == "coarse":
            description = prompts.describe_coarsely(instance)
        else:
            description = prompts.describe(instance, self._shows_matrix)
        rules = prompts.rules(instance, self._unit)
        return [Message(role="system", content=rules), Message(role="user", content=description)]

    def full_opening(self) -> list[Message]:
        if self._mode == "coarse":
            reading = full_prompt.COARSE if self._aliases.instance.plain else full_prompt.COARSE_RULED
        else:
            reading = full_prompt.MATRIX if self._shows_matrix else full_prompt.NEAREST
        rules = full_prompt.one_shot_rules(self._aliases, reading, self._unit)
        return [Message(role="system", content=rules), *self.opening()[1:]]

    def view(self) -> Instance | CoarseView:
        instance = self._aliases.instance
        return CoarseView(instance) if self._mode == "coarse" else instance

    def step(self, reply: str) -> None:
        if self._form is None:
            self.plan, self._form = parse_plan(reply, self._aliases)

    def last_actions(self) -> list[ActionResult]:
        return [
            ActionResult(None, error=NO_PLAN) if self.plan is None else ActionResult(SubmitPlan(self.plan))
        ]

    def aliases(self) -> dict[str, str]:
        return dict(self._aliases.own_names)

    def in_own_names(self, reply: str) -> str:
        return in_own_names(reply, self._aliases)

    def finish(self) -> Facts:
        return self._assignment.facts(self.plan, self._form)
