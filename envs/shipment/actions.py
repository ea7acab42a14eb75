"""The six actions, and their form in a reply."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from dispatchlab.envs.replies import find_json, partial_credit, to_json, wrong_shape_credit
from dispatchlab.envs.shipment.rules.network import MAX_PRIORITY
from dispatchlab.envs.thoughts import split_thought
from dispatchlab.envs.tool_calls import as_call, items_in

MAX_MESSAGE_CHARS = 1_000
_KEYWORDS = ("action_type", "get_network_status", "end_turn", "reroute_shipment", "shipment_id")
_END_TURN = re.compile(r'"action_type"\s*:\s*"end_turn"')

# An id that is missing or no string names nothing. It meets the rules' penalty, not the milder one for form.
Id = Annotated[str, BeforeValidator(lambda value: value if isinstance(value, str) else "")]


class _Action(BaseModel):
    model_config = ConfigDict(frozen=True)


class GetStatus(_Action):
    """Ask for each route's congestion, driving time and room."""

    action_type: Literal["get_network_status"] = "get_network_status"
    region: Id | None = None
    """Heeded only where the task has regions."""


class Reroute(_Action):
    """Move a shipment to another route of its lane, and optionally to another carrier."""

    action_type: Literal["reroute_shipment"] = "reroute_shipment"
    shipment_id: Id = ""
    new_route: Id = ""
    new_carrier: str | None = None
    reason: str | None = None


class SetPriority(_Action):
    """Replace the list of shipments that go to the front of the queue."""

    action_type: Literal["set_priority"] = "set_priority"
    priority_ids: tuple[str, ...] = Field(max_length=MAX_PRIORITY)


class Communicate(_Action):
    """Send a message to a shipment's customer."""

    action_type: Literal["communicate_eta"] = "communicate_eta"
    shipment_id: Id = ""
    message: str = Field(max_length=MAX_MESSAGE_CHARS)


class Escalate(_Action):
    """Hand a shipment to a person. It can't be moved afterwards."""

    action_type: Literal["escalate"] = "escalate"
    shipment_id: Id = ""
    reason: str | None = None


class EndTurn(_Action):
    """End the turn and advance the clock. Later actions in the same reply are not run."""

    action_type: Literal["end_turn"] = "end_turn"


Action = GetStatus | Reroute | SetPriority | Communicate | Escalate | EndTurn
_ACTION: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="action_type")])


@dataclass(frozen=True)
class Malformed:
    """What stood in an action's place. `problem` never quotes the reply, since it goes into a prompt."""

    problem: str


@dataclass(frozen=True)
class Reply:
    actions: tuple[Action | Malformed, ...]
    """Never empty, so that each reply uses up part of the turn."""
    syntax: float
    concise: bool
    end_turns: int
    """Those of the answer, run or not. With no answer, as in a cut-off loop, all after any thinking."""


def parse_reply(text: str) -> Reply:
    payload = find_json(text, _holds_an_action)
    if payload is None:
        problem = Malformed("reply with a JSON array of actions")
        written_end_turns = len(_END_TURN.findall(split_thought(text).text))
        return Reply((problem,), partial_credit(text, _KEYWORDS), False, written_end_turns)
    items = map(_with_action_type, items_in(payload.value))
    actions = tuple(map(_parse_action, items)) or (Malformed("no actions"),)
    syntax = (
        wrong_shape_credit(text, _KEYWORDS) if any(isinstance(each, Malformed) for each in actions) else 1.0
    )
    end_turns = sum(isinstance(action, EndTurn) for action in actions)
    return Reply(actions, syntax, payload.concise, end_turns)


def _with_action_type(item: Any) -> Any:
    """An action may be written as a call of a tool with its name."""
    call = as_call(item)
    if call is None or "action_type" in item:
        return item
    return {**call.arguments, "action_type": call.name}


def _holds_an_action(value: Any) -> bool:
    items = map(_with_action_type, items_in(value))
    return any(isinstance(item, dict) and "action_type" in item for item in items)


def _parse_action(item: Any) -> Action | Malformed:
    try:
        return _ACTION.validate_python(item)
    except ValidationError as error:
        problem = error.errors()[0]
        location = problem["loc"]
        return Malformed(f"{location[1]}: {problem['msg']}" if len(location) > 1 else "unknown action_type")


def write_reply(actions: Iterable[Action]) -> str:
    return to_json([action.model_dump(exclude_none=True) for action in actions])
