"""A day with news, in any mode: one episode plans the morning, and a second mends the plan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dispatchlab.envs.pack_route import news
from dispatchlab.envs.pack_route.grading import Assignment
from dispatchlab.envs.pack_route.news import Wave
from dispatchlab.envs.pack_route.one_shot import OneShotEpisode
from dispatchlab.envs.pack_route.rules import floor_cost, grade_cost, inspect
from dispatchlab.envs.pack_route.steps import StepEpisode
from dispatchlab.envs.pack_route.task import Instance, Reference
from dispatchlab.envs.pack_route.tools import ToolEpisode
from dispatchlab.envs.transcript import ActionResult, Facts, Message, Outcome

WARNING = "News may come during the day. You then plan what is left."
_FULL_WARNING = f"""\
News
- {WARNING} It may bring new orders, or put a van out of action, which brings its load back.
- A van that has left the depot by then keeps its route. Once back, it may go out again.
- Your second plan holds only the stops and vans that are then listed. Both plans count towards the total."""
_NO_KEY = Reference(optimum_s=0, floor_s=0)
"""For a part of the day, which is only checked. The grade is that of the whole."""

Part = OneShotEpisode | ToolEpisode | StepEpisode


class NewsEpisode:
    def __init__(self, assignment: Assignment, start: Callable[[Assignment], Part]) -> None:
        self._assignment, self._start, self._day = assignment, start, assignment.task.instance
        self._instance = news.morning_of(self._day)
        """Of the part that is being planned."""
        self._parts = [self._part(self._instance)]
        self._answered = self._parts[0]
        self._driven: list[Wave] = []
        self._news_came = self._over = False

    def opening(self) -> list[Message]:
        rules, task = self._parts[0].opening()
        return [Message(role="system", content=f"{rules['content']}\n{WARNING}"), task]

    def full_opening(self) -> list[Message]:
        rules, task = self._parts[0].full_opening()
        goal, _, rest = rules["content"].partition("\n\nScore")
        return [Message(role="system", content=f"{goal}\n\n{_FULL_WARNING}\n\nScore{rest}"), task]

    def view(self) -> Any:
        return self._parts[-1].view()

    def step(self, reply: str) -> str | None:
        if self._over:
            return None
        part = self._answered = self._parts[-1]
        observation = part.step(reply)
        if observation is None and not self._news_came and inspect(self._instance, part.plan or ()).valid:
            self._news_came = True
            self._driven, rest = news.interrupt(self._day, part.plan or ())
            if rest is not None:
                self._instance = rest
                self._parts.append(self._part(rest))
                observation = f"{self._bulletin()}\n{self._parts[-1].opening()[-1]['content']}"
        self._over = observation is None
        return observation

    def last_actions(self) -> Sequence[ActionResult]:
        return self._answered.last_actions()

    def aliases(self) -> dict[str, str]:
        return self._parts[0].aliases()

    def in_own_names(self, reply: str) -> str:
        return self._parts[0].in_own_names(reply)

    def waves(self) -> list[Wave]:
        plan = self._parts[-1].plan
        if plan is None or (self._news_came and len(self._parts) == 1):
            return self._driven
        return [*self._driven, Wave(self._instance, plan)]

    def finish(self) -> Facts:
        """Each of the two plans is half of the work."""
        parts = [part.finish() for part in self._parts]
        if self._news_came and len(parts) == 1:  # nothing was left to mend
            parts.append(replace(parts[0], faults=()))
        last = parts[-1]
        if last.outcome.valid:
            cost, progress = news.total_cost(self._day, self.waves()), 1.0
            outcome = Outcome(self._grade(cost), None, {"valid": True, "cost_s": cost})
        else:
            progress = (last.progress or 0) / 2 + (0.25 if self._news_came else 0)
            outcome = Outcome(0.4 * progress, last.outcome.flaw, {"valid": False, "cost_s": None})
        forms = tuple(form for part in parts for form in part.forms)
        faults = tuple(fault for part in parts for fault in part.faults)
        return Facts(outcome, forms, faults, progress, turns=2, items=len(self._day.stops))

    def _part(self, instance: Instance) -> Part:
        task = self._assignment.task.model_copy(
            update={"instance": instance, "reference": _NO_KEY, "meta": None}
        )
        return self._start(Assignment(task, self._assignment.aliases.for_part(instance)))

    def _bulletin(self) -> str:
        aliases = self._assignment.aliases
        shown, lines = news.news_of(aliases.instance), ["News."]
        if shown.van_out:
            lines.append(f"{shown.van_out} is out of action.")
        if shown.new_stops:
            lines.append(f"New orders for {', '.join(shown.new_stops)}.")
        if lost := news.by_courier(self._day, [self._instance, *(wave.instance for wave in self._driven)]):
            lines.append(
                f"No van can serve {', '.join(map(aliases.shown_stop, lost))} now, so a courier does."
            )
        return " ".join([*lines, "Plan what is left:"])

    def _grade(self, cost: int) -> float:
        if key := self._assignment.task.reference:
            return grade_cost(cost, key.optimum_s, key.floor_s)
        shown = self._assignment.aliases.instance
        best = news.total_cost(shown, news.reference_waves(shown, self._assignment.time_limit))
        return grade_cost(cost, best, floor_cost(shown))


class NewsInSteps(NewsEpisode):
    def menu(self) -> Sequence[str]:
        part = self._parts[-1]
        return part.menu() if isinstance(part, StepEpisode) else ()
