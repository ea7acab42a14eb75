"""The tool mode: the prompt holds only counts and rules, and the agent asks for the rest."""

from dataclasses import dataclass
from typing import Any

from dispatchlab.envs.pack_route import full_prompt, prompts, rule_prompts
from dispatchlab.envs.pack_route.actions import (
    Action,
    CheckPlan,
    GetFleet,
    GetOrders,
    GetTravelTimes,
    Malformed,
    SubmitPlan,
    action_to_json,
    read_action,
)
from dispatchlab.envs.pack_route.grading import Assignment
from dispatchlab.envs.pack_route.rules import Trip, inspect, mention
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Plan, kilos, litres
from dispatchlab.envs.replies import find_json, partial_credit, to_json, wrong_shape_credit
from dispatchlab.envs.tool_calls import as_call, items_in
from dispatchlab.envs.transcript import ActionResult, Facts, Message, TurnForm

MAX_REPLIES = 40
MAX_CALLS_A_REPLY = 5
MAX_CHECKS = 10
_MOST_ERRORS = 20
_KEYWORDS = ('"name"', '"arguments"', "get_", "_plan")

_TOOLS = f"""\
Reply with a call {{"name":...,"arguments":{{...}}}}, or a JSON array of up to \
{MAX_CALLS_A_REPLY}. You have {MAX_REPLIES} replies.
get_orders()
get_fleet()
get_travel_times(locations): seconds between the named stops and {DEPOT}; all if left out
check_plan(vans): {MAX_CHECKS} uses
submit_plan(vans): once, at the end
vans is {prompts.PLAN_FORM}"""


@dataclass(frozen=True)
class ToolView:
    instance: Instance | None
    """`None` until the orders and the whole table of times have been fetched."""
    checks_left: int


class ToolEpisode:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._task, self._aliases = assignment, assignment.task, assignment.aliases
        self._instance = self._aliases.instance
        self._results: list[ActionResult] = []
        """Those of the latest reply."""
        self._replies = 0
        self._checks_left = MAX_CHECKS
        self._saw_orders = self._saw_all_times = False
        self.plan: Plan | None = None
        self._syntax, self._concise = 1.0, True

    def opening(self) -> list[Message]:
        instance = self._instance
        counts = f"{len(instance.stops)} stops, {len(instance.parcels)} parcels, {_fleet(instance)}"
        rules = f"{prompts.GOAL}{rule_prompts.terse_rules(instance)} {_TOOLS}"
        return [Message(role="system", content=rules), Message(role="user", content=counts)]

    def full_opening(self) -> list[Message]:
        rules = full_prompt.tool_rules(self._aliases, MAX_REPLIES, MAX_CALLS_A_REPLY, MAX_CHECKS)
        return [Message(role="system", content=rules), *self.opening()[1:]]

    def view(self) -> ToolView:
        return ToolView(
            self._instance if self._saw_orders and self._saw_all_times else None, self._checks_left
        )

    def step(self, reply: str) -> str | None:
        self._results = []
        if self._over:
            return None
        self._replies += 1
        lines = self._run_reply(reply)
        return None if self._over else "\n".join(lines)

    def last_actions(self) -> list[ActionResult]:
        return list(self._results)

    def aliases(self) -> dict[str, str]:
        return dict(self._aliases.own_names)

    def in_own_names(self, reply: str) -> str:
        payload = find_json(reply, _holds_a_call)
        if payload is None or not self._aliases.own_names:
            return reply
        actions = [read_action(value, self._aliases) for value in items_in(payload.value)]
        return to_json([None if isinstance(each, Malformed) else action_to_json(each) for each in actions])

    def finish(self) -> Facts:
        form = TurnForm(self._syntax, self._concise, closed=self.plan is not None)
        return self._assignment.facts(self.plan, form if self._replies else None)

    @property
    def _over(self) -> bool:
        return self.plan is not None or self._replies >= MAX_REPLIES

    def _run_reply(self, reply: str) -> list[str]:
        payload = find_json(reply, _holds_a_call)
        if payload is None:
            self._syntax = min(self._syntax, partial_credit(reply, _KEYWORDS))
            self._concise = False
            return [self._refuse(None, 'reply with {"name":...,"arguments":{...}}')]
        actions = [read_action(value, self._aliases) for value in items_in(payload.value) or [None]]
        lines = []
        for action in actions[:MAX_CALLS_A_REPLY]:
            if isinstance(action, Malformed):
                lines.append(self._refuse(None, action.problem))
            elif refusal := self._refusal(action):
                lines.append(self._refuse(action, refusal))
            else:
                lines.append(self._carry_out(action))
            if self.plan is not None:
                break
        if any(result.error for result in self._results):
            self._syntax = min(self._syntax, wrong_shape_credit(reply, _KEYWORDS))
        not_run = actions[len(lines) :]
        reason = "too many calls in this reply" if self.plan is None else "the plan was already submitted"
        for action in not_run:
            self._refuse(None if isinstance(action, Malformed) else action, f"not run: {reason}")
        self._concise &= payload.concise and not not_run
        return [*lines, "The further calls were not run"] if not_run else lines

    def _refusal(self, action: Action) -> str | None:
        if isinstance(action, CheckPlan) and not self._checks_left:
            return "no checks are left; submit a plan"
        if isinstance(action, GetTravelTimes):
            known = {DEPOT, *self._task.instance.stops}
            if strangers := [name for name in action.locations or () if name not in known]:
                return f"unknown location {mention(strangers[0])}"
        return None

    def _refuse(self, action: Action | None, reason: str) -> str:
        self._results.append(ActionResult(action, error=reason))
        return f"Error: {reason}"

    def _carry_out(self, action: Action) -> str:
        """The transcript gets the answer in the task's own names, and the agent in those that it is shown."""
        match action:
            case GetOrders():
                self._saw_orders = True
            case GetTravelTimes(locations):
                self._saw_all_times |= locations is None or len(set(locations)) > len(self._instance.stops)
            case CheckPlan():
                self._checks_left -= 1
            case SubmitPlan(vans):
                self.plan = vans
        answer = self._answer(action, self._task.instance)
        self._results.append(ActionResult(action, answer))
        return self._answer(self._shown(action), self._instance) if self._aliases.own_names else answer

    def _shown(self, action: Action) -> Action:
        if isinstance(action, CheckPlan):
            return CheckPlan(self._aliases.shown_plan(action.vans))
        if isinstance(action, GetTravelTimes) and action.locations:
            return GetTravelTimes(tuple(map(self._aliases.shown_stop, action.locations)))
        return action

    def _answer(self, action: Action, instance: Instance) -> str:
        match action:
            case GetOrders():
                return "\n".join(prompts.orders(instance, "Litres", litres) or instance.stops)
            case GetFleet():
                return _fleet(instance)
            case GetTravelTimes(locations):
                known = (DEPOT, *instance.stops)
                nodes = [known.index(name) for name in dict.fromkeys(locations or known)]
                return "\n".join(prompts.matrix(instance, nodes))
            case CheckPlan(vans):
                return _check(instance, vans, self._checks_left)
            case SubmitPlan():
                return "Submitted"


def _holds_a_call(value: Any) -> bool:
    return any(map(as_call, items_in(value)))


def _fleet(instance: Instance) -> str:
    return rule_prompts.fleet(instance, lambda dl: f"{litres(dl)} l")


def _check(instance: Instance, plan: Plan, checks_left: int) -> str:
    found = inspect(instance, plan)
    return "\n".join(
        [
            f"{'valid' if found.valid else 'invalid'}, {found.cost_s} s, {checks_left} checks left",
            *found.errors[:_MOST_ERRORS],
            *(_summary(instance, trip) for trip in found.trips[: instance.vans]),
        ]
    )


def _summary(instance: Instance, trip: Trip) -> str:
    parts = [f"{litres(trip.load.dl)} l"]
    if rule_prompts.has_weights(instance):
        parts.append(f"{kilos(trip.load.g)} kg")
    parts.append(f"{trip.schedule.driving_s} s")
    if instance.timed:
        starts = (
            f"{stop} {call.start_s}" for stop, call in zip(trip.drops, trip.schedule.calls, strict=True)
        )
        parts += [*starts, f"back {trip.schedule.back_s}"]
    return f"van {trip.name}: {', '.join(parts)}"
