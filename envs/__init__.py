"""Environments: their contract, the loop that plays them, and their registry."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from dispatchlab.envs.base import (
    Environment,
    Episode,
    Exploit,
    Policy,
    Problem,
    Prompt,
    Script,
    Situation,
    Task,
)
from dispatchlab.envs.loop import play
from dispatchlab.envs.transcript import ActionResult, Facts, Fault, Message, Outcome, Transcript, TurnForm
from dispatchlab.errors import InputError, unknown

__all__ = [
    "ActionResult",
    "Environment",
    "Episode",
    "Exploit",
    "Facts",
    "Fault",
    "Message",
    "Outcome",
    "Policy",
    "Problem",
    "Prompt",
    "Script",
    "Situation",
    "Task",
    "Transcript",
    "TurnForm",
    "environment_names",
    "get_environment",
    "play",
]

_GROUP = "dispatchlab.environments"
_BUILT_IN = {
    "shipment": "dispatchlab.envs.shipment:ShipmentEnvironment",
    "pack_route": "dispatchlab.envs.pack_route:PackRouteEnvironment",
    "courier": "dispatchlab.envs.courier:CourierEnvironment",
}


def _registry() -> dict[str, EntryPoint]:
    installed = {entry.name: entry for entry in entry_points(group=_GROUP)}
    return installed | {name: EntryPoint(name, target, _GROUP) for name, target in _BUILT_IN.items()}


def environment_names() -> list[str]:
    """Return the names of the built-in environments, and of those that installed packages register."""
    return list(_registry())


@cache
def get_environment(name: str) -> Environment[Any]:
    """Return the environment with this name. Every call returns the same instance.

    Args:
        name: A built-in name, or one that a package registers under `dispatchlab.environments`.

    Raises:
        InputError: if no environment has that name.
    """
    registry = _registry()
    if name not in registry:
        raise InputError(unknown("environment", name, registry))
    environment: Environment[Any] = registry[name].load()()
    return environment
