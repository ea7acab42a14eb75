"""The five tools as typed actions. A one-shot reply is a `SubmitPlan`, and one in steps a `Visit`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.plans import SUBMIT, plan_to_json, read_plan
from dispatchlab.envs.pack_route.task import Plan
from dispatchlab.envs.tool_calls import as_call


@dataclass(frozen=True)
class GetOrders:
    """Ask for the day's stops and parcels."""

    tool: ClassVar[str] = "get_orders"


@dataclass(frozen=True)
class GetFleet:
    """Ask for the vans and their limits."""

    tool: ClassVar[str] = "get_fleet"


@dataclass(frozen=True)
class GetTravelTimes:
    """Ask for the driving times between some places."""

    tool: ClassVar[str] = "get_travel_times"
    locations: tuple[str, ...] | None = None
    """`None` asks for the depot and every stop."""


@dataclass(frozen=True)
class CheckPlan:
    """Have a plan checked against the rules, without submitting it."""

    tool: ClassVar[str] = "check_plan"
    vans: Plan


@dataclass(frozen=True)
class SubmitPlan:
    """Submit a plan to be graded. A one-shot reply is one of these."""

    tool: ClassVar[str] = SUBMIT
    vans: Plan


Action = GetOrders | GetFleet | GetTravelTimes | CheckPlan | SubmitPlan


@dataclass(frozen=True)
class Visit:
    """One decision in the mode `steps`: drive to `stop`, and deliver `parcels` there."""

    stop: str
    """At `DEPOT`, the van's tour ends."""
    parcels: tuple[str, ...]


@dataclass(frozen=True)
class Malformed:
    """What stood in a call's place. `problem` goes back to the agent."""

    problem: str


def read_action(value: Any, aliases: DayAliases) -> Action | Malformed:
    """A call's JSON as an action in the task's own names."""
    call = as_call(value)
    if call is None:
        if isinstance(value, dict) and "name" not in value:
            return Malformed("unknown tool")
        return Malformed("a call is an object with a name, and an object of arguments")
    match call.name:
        case GetOrders.tool:
            return GetOrders()
        case GetFleet.tool:
            return GetFleet()
        case GetTravelTimes.tool:
            return _read_locations(call.arguments.get("locations"), aliases)
        case CheckPlan.tool | SubmitPlan.tool:
            plan = read_plan(call.arguments, aliases)
            if plan is None:
                return Malformed('vans must be a list of {"route":[...]}')
            return CheckPlan(plan) if call.name == CheckPlan.tool else SubmitPlan(plan)
    return Malformed("unknown tool")


def _read_locations(names: Any, aliases: DayAliases) -> GetTravelTimes | Malformed:
    if names is None:
        return GetTravelTimes()
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        return Malformed("locations must be a list of names")
    return GetTravelTimes(tuple(map(aliases.own_stop, names)))


def action_to_json(action: Action) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    if isinstance(action, CheckPlan | SubmitPlan):
        arguments["vans"] = plan_to_json(action.vans)
    elif isinstance(action, GetTravelTimes) and action.locations is not None:
        arguments["locations"] = action.locations
    return {"name": action.tool, "arguments": arguments}
