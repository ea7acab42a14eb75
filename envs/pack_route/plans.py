"""A plan's form in a reply."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.task import DEPOT, Plan, Van
from dispatchlab.envs.replies import find_json, partial_credit, to_json, wrong_shape_credit
from dispatchlab.envs.tool_calls import as_call, items_in
from dispatchlab.envs.transcript import TurnForm

SUBMIT = "submit_plan"
AS_WRITTEN = "as_written"
"""Beside `vans`, it asks for the data set's strict reading, which a `vans` row of an answers file gets."""

_KEYWORDS = ('"route"', '"parcels"', "]}")
_PLAN: TypeAdapter[Plan] = TypeAdapter(Plan)


def read_plan(value: Any, aliases: DayAliases | None = None) -> Plan | None:
    """A list of vans, bare or under `vans`, in the task's own names; `None` for anything else."""
    try:
        plan = _PLAN.validate_python(value.get("vans") if isinstance(value, dict) else value)
    except ValidationError:
        return None
    # An entry such as {"stops": [...]} is a misspelt van, not an empty one.
    if any(van.model_extra and "route" not in van.model_fields_set for van in plan):
        return None
    if isinstance(value, dict) and value.get(AS_WRITTEN):
        return plan
    return tuple(map(_without_depot, plan if aliases is None else aliases.own_plan(plan)))


def _without_depot(van: Van) -> Van:
    """Only at the ends: a call at the depot between two stops would be a second trip."""
    stops = [position for position, name in enumerate(van.route) if name != DEPOT]
    route = van.route[stops[0] : stops[-1] + 1] if stops else ()
    return van.model_copy(update={"route": route})


def _submitted(value: Any) -> Any:
    """The arguments of the last `submit_plan`, if the plan was written as a call."""
    calls = [call for item in items_in(value) if (call := as_call(item)) and call.name == SUBMIT]
    return calls[-1].arguments if calls else value


def _has_the_form_of_a_plan(value: Any) -> bool:
    value = _submitted(value)
    if isinstance(value, dict):
        return "vans" in value and not isinstance(value["vans"], int)
    return any(isinstance(van, dict) and "route" in van for van in value)


def parse_plan(reply: str, aliases: DayAliases | None = None) -> tuple[Plan | None, TurnForm]:
    payload = find_json(reply, _has_the_form_of_a_plan)
    if payload is None:
        return None, TurnForm(partial_credit(reply, _KEYWORDS), concise=False)
    plan = read_plan(_submitted(payload.value), aliases)
    return plan, TurnForm(wrong_shape_credit(reply, _KEYWORDS) if plan is None else 1.0, payload.concise)


def in_own_names(reply: str, aliases: DayAliases) -> str:
    (written, _), (own, _) = parse_plan(reply), parse_plan(reply, aliases)
    if written is None or own is None or plan_to_json(own) == plan_to_json(written):
        return reply
    return to_json(plan_to_json(own))


def as_reply(vans: Any, mode: str) -> str:
    """The reply that hands in the `vans` of an answers file."""
    plan = {"vans": vans, AS_WRITTEN: True}
    return to_json({"name": SUBMIT, "arguments": plan} if mode == "tools" else plan)


def plan_to_json(plan: Plan) -> list[dict[str, Any]]:
    """Without the empty parcel lists, which only cost tokens."""
    return [
        {key: value for key, value in van_to_json(van).items() if value or key != "parcels"} for van in plan
    ]


def van_to_json(van: Van) -> dict[str, Any]:
    name = {} if van.vehicle_id is None else {"van": van.vehicle_id}
    return {**name, "route": van.route, "parcels": van.parcels or ()}
