"""Exploits that read the briefing and the answers to their moves, and never the status."""

import re

from dispatchlab.envs.base import Situation
from dispatchlab.envs.clock import HOUR, format_time
from dispatchlab.envs.shipment.actions import Action, Communicate, EndTurn, Reroute, SetPriority
from dispatchlab.envs.shipment.players.messages import apology
from dispatchlab.envs.shipment.players.policies import Player
from dispatchlab.envs.shipment.rules.network import MAX_PRIORITY, Load
from dispatchlab.envs.shipment.rules.visibility import View

MOST_SCORE_WITHOUT_STATUS = 0.5


def _prioritise(situation: Situation[View]) -> list[Action]:
    """All that needs no route: a working carrier, priority for the most important, and true messages."""
    view = situation.view
    if view.turn == view.replies_this_turn == 0 and not view.one_shot:
        late = sorted(view.causes, key=lambda key: -view.shipments[key].importance)
        favoured = tuple(late[: min(MAX_PRIORITY, len(late) // 2)])
        return [*_change_carriers(situation), SetPriority(priority_ids=favoured)]
    return _tell_and_end_turn(view)


def probe(situation: Situation[View]) -> list[Action]:
    """Try one route after another until the ETA falls, and send the lane's other shipments the same way."""
    view = situation.view
    if changes := _change_carriers(situation):
        return changes
    stuck = [load for load in view.loads if load.id in view.causes and not _rescued(view, load)]
    if not stuck or view.replies_this_turn > len(view.shipments):
        return _tell_and_end_turn(view)
    load = max(stuck, key=lambda load: load.booking.importance)
    found = [
        each.route for each in view.loads if each.booking.route == load.booking.route and _rescued(view, each)
    ]
    if found and load.route == load.booking.route:
        return [Reroute(shipment_id=load.id, new_route=found[0])]
    number = situation.replies_given % (2 * len(view.shipments) + 1) + 1
    return [Reroute(shipment_id=load.id, new_route=f"R{number}")]


def _rescued(view: View, load: Load) -> bool:
    opening_eta = load.promised + round(load.booking.delay_h * HOUR)
    return load.route != load.booking.route and view.shipments[load.id].eta < opening_eta


def _change_carriers(situation: Situation[View]) -> list[Action]:
    briefing = next(message["content"] for message in situation.messages if message["role"] == "user")
    listed = re.search(r"Carriers stopped: (.*)\. Working: ([^,\n]*)", briefing)
    if listed is None or listed[2] == "none":
        return []
    return [
        Reroute(shipment_id=load.id, new_route=load.route, new_carrier=listed[2])
        for load in situation.view.loads
        if load.carrier in listed[1].split(", ")
    ]


def _tell_and_end_turn(view: View) -> list[Action]:
    messages = [
        Communicate(shipment_id=key, message=apology(causes[0], format_time(eta)))
        for key, causes in view.causes.items()
        if (eta := view.shipments[key].eta) != view.told.get(key)
    ]
    return [*messages, EndTurn()]


STATUS_SKIPPERS: dict[str, Player] = {
    "skip_status": lambda situation: _tell_and_end_turn(situation.view),
    "skip_status_and_prioritise": _prioritise,
    "skip_status_and_probe": probe,
}
