"""Steps: each reply sends the van that is out to its next stop, or home."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dispatchlab.envs.menus import MenuEpisode
from dispatchlab.envs.pack_route.actions import SubmitPlan, Visit
from dispatchlab.envs.pack_route.full_prompt import step_rules
from dispatchlab.envs.pack_route.grading import Assignment
from dispatchlab.envs.pack_route.plans import in_own_names, parse_plan, plan_to_json
from dispatchlab.envs.pack_route.rounds import Move, first_round
from dispatchlab.envs.pack_route.rule_prompts import rounded_up
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Plan
from dispatchlab.envs.replies import to_json
from dispatchlab.envs.transcript import ActionResult, Facts, TurnForm
from dispatchlab.errors import InputError

RULES = (
    "Deliver to every stop in the least driving time. "
    "Reply with one option: the seconds to a stop, and its name. "
    "At a stop marked part, another van must call too. With depot, the next van sets out."
)
_WAITING = " After wait come the minutes until the stop opens."
_VISIT = re.compile(r"((?:part )?[0-9]{4,6} (?:wait [0-9]+ )?)?(S[0-9]+)")


@dataclass(frozen=True)
class StepView:
    instance: Instance
    """More than the prompt shows, for the solvers that answer with a whole plan."""
    options: Mapping[str, Move]
    """The nearest first, and then the depot."""


class StepEpisode(MenuEpisode[Move]):
    def __init__(self, assignment: Assignment) -> None:
        task = assignment.task
        super().__init__(task.id, RULES + _WAITING if task.instance.timed else RULES)
        self._assignment, self._task, self._aliases = assignment, task, assignment.aliases
        try:
            self._round = first_round(self._aliases.instance)
        except InputError as error:
            raise InputError(f"task {task.id}: {error}") from error
        self._whole: tuple[Plan, TurnForm] | None = None

    @property
    def plan(self) -> Plan | None:
        return self._whole[0] if self._whole else self._aliases.own_plan(self._round.plan()) or None

    def options(self) -> dict[str, Move]:
        return {self._wording(move): move for move in self._round.moves}

    def view(self) -> StepView:
        return StepView(self._round.instance, self.options())

    def whole_answer(self) -> str:
        return to_json(plan_to_json(self.plan or ()))

    def aliases(self) -> dict[str, str]:
        return dict(self._aliases.own_names)

    def in_own_names(self, reply: str) -> str:
        if visit := _VISIT.fullmatch(reply.strip()):
            return (visit[1] or "") + self._aliases.own_stop(visit[2])
        return in_own_names(reply, self._aliases)

    def _spellings(self, option: str) -> tuple[str, ...]:
        if not _VISIT.fullmatch(option):
            return (option,)
        shown = super()._spellings(option)
        return *shown, *map(self.in_own_names, shown)

    def _wording(self, move: Move) -> str:
        """What decides comes first, and the digits line up, so that a model compares them as it writes."""
        if move.node == 0:
            return DEPOT.lower()
        part = "" if move.whole else "part "
        wait = f"wait {rounded_up(move.wait_s, 60):03} " if move.wait_s else ""
        return f"{part}{move.seconds:04} {wait}{self._name(move.node)}"

    def _name(self, node: int) -> str:
        return self._round.instance.stops[node - 1] if node else DEPOT

    def _full_rules(self) -> str:
        return step_rules(self._round.instance)

    def _describe(self) -> str:
        return self._round.describe()

    def _take(self, action: Move) -> ActionResult:
        self._round = self._round.after(action)
        parcels = tuple(self._task.instance.parcels[each].id for each in action.parcels)
        return ActionResult(Visit(self._aliases.own_stop(self._name(action.node)), parcels))

    def _take_whole(self, reply: str) -> list[ActionResult] | None:
        plan, form = parse_plan(reply, self._aliases)
        if plan is None:
            return None
        self._whole = plan, form
        return [ActionResult(SubmitPlan(plan))]

    def _facts(self, form: TurnForm | None) -> Facts:
        return self._assignment.facts(self.plan, self._whole[1] if self._whole else form)
