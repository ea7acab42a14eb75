"""What comes of dispatching a day."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from dispatchlab.envs.shipment.actions import Action
from dispatchlab.envs.shipment.rules.simulation import Move


@dataclass(frozen=True)
class Arrival:
    """A shipment before and after the plan's moves."""

    shipment_id: str
    customer: str | None
    cargo: str
    old_route: str
    new_route: str
    promised_by: datetime
    old_eta: datetime
    new_eta: datetime


@dataclass(frozen=True)
class CheckedMessage:
    """A message in which the judge finds the true ETA and cause."""

    shipment_id: str
    message: str


@dataclass(frozen=True)
class Flag:
    """Something for a person to look at: an action that was held back, or work that was left undone."""

    shipment_id: str | None
    reason: str
    action: Action | None = None
    """What the policy wrote, if anything. It is not part of the plan."""


@dataclass(frozen=True)
class Standing:
    """How the late shipments end up under one plan."""

    late: int
    hours_late: float
    customers_told: int
    score: float
    """From 0 for doing nothing to 1 for the solver's plan."""


@dataclass(frozen=True)
class Plan:
    """What to do now. `actions` and `messages` hold what passed its check, and all else is in `flags`."""

    policy: str
    now: datetime
    actions: tuple[Move, ...]
    """In the order in which to carry them out."""
    messages: tuple[CheckedMessage, ...]
    flags: tuple[Flag, ...]
    shipments: tuple[Arrival, ...]
    """All of them, in the table's order."""
    standing: Standing
    solver: Standing
    idle: Standing
    notes: tuple[str, ...] = ()
    """What was assumed or left unused in reading the tables."""
    complete: bool = True
    """False if a request to the policy's server failed. `flags` then says why."""

    def to_json(self) -> dict[str, Any]:
        """The plan as `dispatchlab dispatch --json` prints it."""
        return {
            "policy": self.policy,
            "now": _iso(self.now),
            "actions": [action.model_dump(mode="json", exclude_none=True) for action in self.actions],
            "messages": list(map(asdict, self.messages)),
            "flags": [
                {
                    "shipment_id": flag.shipment_id,
                    "reason": flag.reason,
                    "action": flag.action and flag.action.model_dump(mode="json", exclude_none=True),
                }
                for flag in self.flags
            ],
            "shipments": [
                {
                    key: _iso(value) if isinstance(value, datetime) else value
                    for key, value in asdict(each).items()
                }
                for each in self.shipments
            ],
            "comparison": {
                "plan": asdict(self.standing),
                "solver": asdict(self.solver),
                "idle": asdict(self.idle),
            },
            "notes": list(self.notes),
            "complete": self.complete,
        }


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="minutes")
