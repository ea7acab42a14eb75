"""The scratch line that the teachers write before their actions."""

from collections.abc import Sequence

from dispatchlab.envs.replies import find_json
from dispatchlab.envs.shipment.actions import Action, write_reply
from dispatchlab.envs.shipment.rules.network import Load, Network
from dispatchlab.envs.shipment.rules.roads import Road


def with_scratch_line(notes: Sequence[str], actions: Sequence[Action]) -> str:
    reply = "\n".join(filter(None, ["; ".join(notes), write_reply(actions)]))
    # A large task's notes may be too long for a scratch line, and a user's ids may look like JSON.
    payload = find_json(reply)
    return reply if payload and payload.concise else write_reply(actions)


def shipment_note(network: Network, load: Load) -> str:
    state = "stopped" if load.carrier in network.stopped_carriers else "queued"
    return f"{load.id.removeprefix('SHIP-')} {state}"


def open_roads(network: Network, load: Load) -> list[Road]:
    return [road for road in network.lane(load) if network.is_open(road) and not road.chained]
