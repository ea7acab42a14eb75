"""pack_route's tools as a server's `tools`, and its native calls as replies."""

import json
from collections.abc import Mapping
from typing import Any

from dispatchlab.chat_server import Completion
from dispatchlab.envs import Problem
from dispatchlab.envs.replies import to_json
from dispatchlab.envs.tool_calls import as_call

_NAMES = {"type": "array", "items": {"type": "string"}}
_VAN = {
    "type": "object",
    "properties": {
        "route": _NAMES | {"description": "Its stops in order, without the depot."},
        "parcels": _NAMES | {"description": "The parcels that it drops at stops which vans share."},
    },
    "required": ["route"],
}
_PLAN = {"properties": {"vans": {"type": "array", "items": _VAN}}, "required": ["vans"]}
_PACK_ROUTE_TOOLS: dict[str, tuple[str, dict[str, Any]]] = {
    "get_orders": ("The litres for each stop, with the parcels of a stop that has several.", {}),
    "get_fleet": ("The number of vans, and the litres that each holds.", {}),
    "get_travel_times": (
        "Seconds between the named stops and DEPOT, or between all of them.",
        {"properties": {"locations": _NAMES}},
    ),
    "check_plan": ("A plan's errors, and each van's load and time. Its uses are limited.", _PLAN),
    "submit_plan": ("Hand in the plan, which ends the task.", _PLAN),
}
_ANSWERED_LATER = "The last call's result holds this one's too."


def native_tools(problem: Problem) -> list[dict[str, Any]]:
    """None with the terse prompt: a server writes tools into it, which a trained model never saw."""
    if (problem.environment.name, problem.mode, problem.prompt.style) != ("pack_route", "tools", "full"):
        return []
    no_arguments = {"type": "object", "properties": {}}
    return [
        {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": no_arguments | arguments},
        }
        for name, (description, arguments) in _PACK_ROUTE_TOOLS.items()
    ]


def as_reply(completion: Completion) -> str:
    """Its text and then its calls, in the form that an episode reads and a transcript keeps."""
    if not completion.tool_calls:
        return completion.text
    return f"{completion.text.strip()}\n{to_json(list(map(_written, completion.tool_calls)))}".lstrip()


def _written(sent: Mapping[str, Any]) -> Any:
    """A call that can't be read stays as it came, for the episode to refuse."""
    call = as_call(sent)
    return {"name": call.name, "arguments": call.arguments} if call else sent.get("function")


def native_turn(completion: Completion, observation: str, turn: int) -> list[Mapping[str, Any]] | None:
    """The calls and their results as a server wants them back. `None` where it would refuse them so."""
    calls = []
    for number, sent in enumerate(completion.tool_calls):
        if (call := as_call(sent)) is None:
            return None
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        call_id = sent.get("id") or f"call{turn:02}{number:03}"
        # Further fields go back too, as does the reasoning: some servers check that theirs return.
        calls.append({**sent, "id": call_id, "type": "function", "function": function})
    if not calls:
        return None
    # An episode answers a whole reply at once, but a server wants a message for each call.
    results = [*[_ANSWERED_LATER] * (len(calls) - 1), observation]
    return [
        {"role": "assistant", "content": completion.text, "tool_calls": calls, **completion.reasoning},
        *(
            {"role": "tool", "tool_call_id": call["id"], "content": result}
            for call, result in zip(calls, results, strict=True)
        ),
    ]
