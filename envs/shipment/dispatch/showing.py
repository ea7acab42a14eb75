"""A part of a day as a policy is shown it. A small model can only play what resembles its training."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dispatchlab.envs.shipment.actions import Communicate, Escalate, Reroute
from dispatchlab.envs.shipment.dispatch.day import Day, with_room
from dispatchlab.envs.shipment.generators.tiers import BASIC_TIERS, CARRIER_CAUSES, ROUTE_CAUSES
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.task import MAX_SHIPMENTS, Shipment, ShipmentTask
from dispatchlab.envs.transcript import ActionResult

_USUAL_ROUTES_A_LANE = 5
_KNOWN_CAUSES = frozenset({*ROUTE_CAUSES, *CARRIER_CAUSES})
# The judge takes congestion for the effect of any cause, so it could not tell one that was left in a message.
_ROUTE_STAND_INS = tuple(cause for cause in ROUTE_CAUSES if cause != "congestion")


@dataclass(frozen=True)
class Scene:
    """A task to play, and the way back from its words to the company's."""

    task: ShipmentTask
    own_causes: Mapping[str, Mapping[str, str]]
    """For each shipment, the company's words for each stand-in cause."""

    def in_own_words(self, result: ActionResult) -> ActionResult:
        """Only the shipment's own stand-ins are turned back, so a wrong cause stays wrong."""
        action = result.action
        if not isinstance(action, Communicate | Reroute | Escalate):
            return result
        field = "message" if isinstance(action, Communicate) else "reason"
        text, causes = getattr(action, field), self.own_causes.get(action.shipment_id)
        if not text or not causes:
            return result
        stand_in = re.compile(rf"\b(?:an? )?({'|'.join(causes)})\b", re.IGNORECASE | re.ASCII)
        own = stand_in.sub(lambda match: causes[match[1].lower()], text)
        return replace(result, action=action.model_copy(update={field: own}))


@dataclass(frozen=True)
class Staging:
    """How a day is put before one kind of policy."""

    most_shipments: int
    most_lanes: int
    like_training: bool

    def scene(self, day: Day, shipments: Sequence[Shipment], network: Network, number: int) -> Scene:
        """`network` is the day's, with the moves that have been made so far."""
        task = day.part(shipments).model_copy(update={"id": f"{day.task.id}-{number}"})
        # Places beyond one for each shipment of the lane change nothing.
        wanted = Counter(network.roads[each.route].lane for each in shipments)
        room = {each.id: min(network.room(network.roads[each.id]), wanted[each.lane]) for each in task.routes}
        task = with_room(task, room)
        slowest_first = sorted(task.routes, key=lambda route: (-network.roads[route.id].minutes, route.id))
        task = task.model_copy(update={"routes": tuple(slowest_first)})
        return _like_training(task, network) if self.like_training else Scene(task, {})


AS_IT_IS = Staging(MAX_SHIPMENTS, MAX_SHIPMENTS, like_training=False)
LIKE_TRAINING = Staging(4, 2, like_training=True)
"""Within the tiers easy and medium, which the default curriculum trains on."""


def _like_training(task: ShipmentTask, network: Network) -> Scene:
    stand_ins, routes = _stand_ins(task), _usual_few_routes(task, network)
    tier = BASIC_TIERS["easy" if len(task.shipments) <= 2 else "medium"]
    shown = {
        # The clock stands still, so a model that makes one move a turn still plans for now.
        "turns": tier.turns,
        "turn_minutes": 0,
        "routes": tuple(route for route in task.routes if route.id in routes),
        "shipments": tuple(each.model_copy(update={"customer": None}) for each in task.shipments),
        "disruptions": tuple(
            each.model_copy(update={"cause": stand_ins.get(each.cause, each.cause)})
            for each in task.disruptions
        ),
    }
    own_causes = {
        each.id: {stand_ins[cause]: cause for cause in task.causes(each) if cause in stand_ins}
        for each in task.shipments
    }
    return Scene(task.model_copy(update=shown), own_causes)


def _stand_ins(task: ShipmentTask) -> dict[str, str]:
    """A generated cause for each of the company's, while there are any that the task doesn't mention."""
    words, stand_ins = task.model_dump_json().casefold(), {}
    free = [cause for cause in dict.fromkeys((*_ROUTE_STAND_INS, *CARRIER_CAUSES)) if cause not in words]
    stoppages = {each.cause for each in task.disruptions if each.carrier}
    for cause in dict.fromkeys(cause for each in task.shipments for cause in task.causes(each)):
        if free and cause not in _KNOWN_CAUSES:
            suited = [each for each in free if (each in CARRIER_CAUSES) == (cause in stoppages)]
            stand_ins[cause] = (suited or free)[0]
            free.remove(stand_ins[cause])
    return stand_ins


def _usual_few_routes(task: ShipmentTask, network: Network) -> set[str]:
    """The booked ones. A lane with many others keeps the open ones first, and of those the fastest."""
    booked = {each.route for each in task.shipments}
    kept = set(booked)
    for key in booked:
        others = [road for road in network.roads.values() if road.lane == network.roads[key].lane]
        others.sort(key=lambda road: (not network.is_open(road), road.minutes, road.id))
        kept.update([road.id for road in others if road.id not in booked][: _USUAL_ROUTES_A_LANE - 1])
    return kept
