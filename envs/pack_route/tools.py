"""The tool mode: the prompt holds only counts and rules, and the agent asks for the rest."""

from dataclasses import dataclass
from typing import Any

from dispatchlab.envs.pack_route import prompts
from dispatchlab.envs.pack_route.grading import facts_of
from dispatchlab.envs.pack_route.plans import read_plan
from dispatchlab.envs.pack_route.rules import inspect, mention
from dispatchlab.envs.pack_route.task import DEPOT, Instance, PackRouteTask, Plan, litres
from dispatchlab.envs.replies import find_json, partial_credit, wrong_shape_credit
from dispatchlab.envs.tool_calls import as_call, items_in
from dispatchlab.envs.transcript import Facts, Message, TurnForm

MAX_REPLIES = 40
MAX_CALLS_A_REPLY = 5
MAX_CHECKS = 10
_MOST_ERRORS = 20
_KEYWORDS = ('"name"', '"arguments"', "get_", "_plan")

_RULES = f"""\
{prompts.GOAL} Reply with a call {{"name":...,"arguments":{{...}}}}, or a JSON array of up to \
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


class _BadCall(Exception):
    """Its message goes back to the agent."""


class ToolEpisode:
    def __init__(self, task: PackRouteTask) -> None:
        self._task = task
        self._instance = task.instance
        self._replies = 0
        self._checks_left = MAX_CHECKS
        self._saw_orders = self._saw_all_times = False
        self.plan: Plan | None = None
        self._syntax, self._concise = 1.0, True

    def opening(self) -> list[Message]:
        instance = self._instance
        counts = f"{len(instance.stops)} stops, {len(instance.parcels)} parcels, {self._fleet()}"
        return [Message(role="system", content=_RULES), Message(role="user", content=counts)]

    def view(self) -> ToolView:
        return ToolView(
            self._instance if self._saw_orders and self._saw_all_times else None, self._checks_left
        )

    def step(self, reply: str) -> str | None:
        if self._over:
            return None
        self._replies += 1
        results = self._run_reply(reply)
        return None if self._over else "\n".join(results)

    def finish(self) -> Facts:
        form = TurnForm(self._syntax, self._concise, closed=self.plan is not None)
        return facts_of(self._task, self.plan, form if self._replies else None)

    @property
    def _over(self) -> bool:
        return self.plan is not None or self._replies >= MAX_REPLIES

    def _run_reply(self, reply: str) -> list[str]:
        payload = find_json(reply, _holds_a_call)
        if payload is None:
            self._syntax = min(self._syntax, partial_credit(reply, _KEYWORDS))
            self._concise = False
            return ['Error: reply with {"name":...,"arguments":{...}}']
        calls = items_in(payload.value) or [None]
        results = []
        for call in calls[:MAX_CALLS_A_REPLY]:
            try:
                results.append(self._call(call))
            except _BadCall as error:
                self._syntax = min(self._syntax, wrong_shape_credit(reply, _KEYWORDS))
                results.append(f"Error: {error}")
            if self.plan is not None:
                break
        self._concise &= payload.concise and len(results) == len(calls)
        return results if len(results) == len(calls) else [*results, "The further calls were not run"]

    def _call(self, value: Any) -> str:
        call = as_call(value)
        if call is None:
            nameless = isinstance(value, dict) and "name" not in value
            raise _BadCall(
                "unknown tool" if nameless else "a call is an object with a name, and an object of arguments"
            )
        arguments = call.arguments
        match call.name:
            case "get_orders":
                self._saw_orders = True
                return self._orders()
            case "get_fleet":
                return self._fleet()
            case "get_travel_times":
                return self._travel_times(arguments.get("locations"))
            case "check_plan":
                return self._check(_plan_in(arguments))
            case "submit_plan":
                self.plan = _plan_in(arguments)
                return "Submitted"
        raise _BadCall("unknown tool")

    def _fleet(self) -> str:
        return f"{self._instance.vans} vans of {litres(self._instance.capacity_dl)} l"

    def _orders(self) -> str:
        return "\n".join(["Litres by stop, largest first", *prompts.volumes(self._instance, litres)])

    def _travel_times(self, locations: Any) -> str:
        known = (DEPOT, *self._instance.stops)
        locations = known if locations is None else locations
        if (
            not isinstance(locations, list | tuple)
            or not locations
            or not all(isinstance(n, str) for n in locations)
        ):
            raise _BadCall("locations must be a list of names")
        if strangers := [name for name in locations if name not in known]:
            raise _BadCall(f"unknown location {mention(strangers[0])}")
        nodes = [known.index(name) for name in dict.fromkeys(locations)]
        self._saw_all_times |= len(nodes) == len(known)
        return "\n".join(prompts.matrix(self._instance, nodes))

    def _check(self, plan: Plan) -> str:
        if not self._checks_left:
            raise _BadCall("no checks are left; submit a plan")
        self._checks_left -= 1
        found = inspect(self._instance, plan)
        vans = enumerate(zip(found.loads_dl[: self._instance.vans], found.times_s, strict=False), start=1)
        return "\n".join(
            [
                f"{'valid' if found.valid else 'invalid'}, {found.cost_s} s, {self._checks_left} checks left",
                *found.errors[:_MOST_ERRORS],
                *(f"van {number}: {litres(load)} l, {seconds} s" for number, (load, seconds) in vans),
            ]
        )


def _holds_a_call(value: Any) -> bool:
    return any(map(as_call, items_in(value)))


def _plan_in(arguments: dict[str, Any]) -> Plan:
    if (plan := read_plan(arguments)) is None:
        raise _BadCall('vans must be a list of {"route":[...]}')
    return plan
