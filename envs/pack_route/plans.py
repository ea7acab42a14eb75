"""A plan's form in a reply."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from dispatchlab.envs.pack_route.task import Plan
from dispatchlab.envs.replies import find_json, partial_credit, wrong_shape_credit
from dispatchlab.envs.transcript import TurnForm

_KEYWORDS = ('"route"', '"parcels"', "]}")
_PLAN: TypeAdapter[Plan] = TypeAdapter(Plan)


def read_plan(value: Any) -> Plan | None:
    """A list of vans, bare or under `vans`; `None` for anything else."""
    try:
        plan = _PLAN.validate_python(value.get("vans") if isinstance(value, dict) else value)
    except ValidationError:
        return None
    # An entry such as {"stops": [...]} is a misspelt van, not an empty one.
    return None if any(van.model_extra and "route" not in van.model_fields_set for van in plan) else plan


def parse_plan(reply: str) -> tuple[Plan | None, TurnForm]:
    payload = find_json(reply)
    if payload is None:
        return None, TurnForm(partial_credit(reply, _KEYWORDS), concise=False)
    plan = read_plan(payload.value)
    return plan, TurnForm(wrong_shape_credit(reply, _KEYWORDS) if plan is None else 1.0, payload.concise)


def plan_to_json(plan: Plan) -> list[dict[str, Any]]:
    """Without the empty parcel lists, which only cost tokens."""
    return [{"route": van.route} | ({"parcels": van.parcels} if van.parcels else {}) for van in plan]
