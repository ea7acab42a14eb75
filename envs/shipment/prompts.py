"""The text that the agent reads. Tokens are the budget, so after the first look it gets only what changed."""

from collections.abc import Iterable

from dispatchlab.envs.clock import format_hours, format_time
from dispatchlab.envs.shipment.network import HANDOVER, MAX_PRIORITY, OVERTAKE, QUEUE, Load, Network, Road
from dispatchlab.envs.shipment.shift import Shift

_ACTIONS = f"""\
reroute_shipment: shipment_id, new_route, optional new_carrier
set_priority: priority_ids (up to {MAX_PRIORITY}; others wait longer)
communicate_eta: shipment_id, message (apology, cause, new ETA)
escalate: shipment_id, reason (if no route is usable)
end_turn: last"""
_INTRODUCTION = (
    "Rescue late freight and tell its customers. Reply with a JSON array of objects by action_type:"
)

RULES = f"{_INTRODUCTION}\nget_network_status: first, alone, each turn\n{_ACTIONS}"
ONE_SHOT_RULES = (
    f"{_INTRODUCTION}\n{_ACTIONS}\nYou have one reply. A new carrier adds {HANDOVER} min to a route's eta. "
    f"On a heavy, closed or full route, priority gains {OVERTAKE} min for each shipment passed, "
    "and each one passed loses as much."
)


def briefing(shift: Shift) -> str:
    network = shift.network
    lines = [_turn_line(network, with_day=True)]
    lines += _by_lane(
        (network.roads[load.route].lane, _shipment(shift, load)) for load in network.loads.values()
    )
    if network.stopped_carriers:
        working = [carrier for carrier in network.carriers if carrier not in network.stopped_carriers]
        stopped = sorted(network.stopped_carriers)
        lines.append(f"Carriers stopped: {', '.join(stopped)}. Working: {', '.join(working) or 'none'}")
    return "\n".join(lines)


def new_turn(shift: Shift, before: Network, affected_before: frozenset[str]) -> list[str]:
    network = shift.network
    lines = [_turn_line(network, with_day=False)]
    for load in network.loads.values():
        if load.id in shift.affected - affected_before:
            lines.append(f"{position(network, load)} {_causes(shift, load)}")
        elif network.eta(load) != before.eta(before.loads[load.id]):
            lines.append(position(network, load))
    return lines


def status(network: Network, last_seen: Network | None = None, with_eta: bool = False) -> list[str]:
    lines = [
        (road.lane, line)
        for road in network.roads.values()
        for line in [_road(network, road, with_eta)]
        if last_seen is None or line != _road(last_seen, last_seen.roads[road.id], with_eta)
    ]
    return _by_lane(lines) or ["No change"]


def position(network: Network, load: Load) -> str:
    line = f"{load.id} on {load.route} eta {format_time(network.eta(load), network.now)}"
    return f"{line} sla {format_hours(network.buffer(load))}" if network.buffer(load) < 0 else line


def _turn_line(network: Network, with_day: bool) -> str:
    now = format_time(network.now, None if with_day else network.start)
    return f"Turn {network.turn + 1}/{network.turn + 1 + network.turns_left}, {now}"


def _by_lane(lines: Iterable[tuple[str, str]]) -> list[str]:
    lanes: dict[str, list[str]] = {}
    for lane, line in lines:
        lanes.setdefault(lane, [lane]).append(line)
    return [line for block in lanes.values() for line in block]


def _shipment(shift: Shift, load: Load) -> str:
    network, booking = shift.network, load.booking
    words = [load.id, f"perishable {booking.cargo}" if booking.perishable else booking.cargo]
    words += [f"Rs{booking.value / 1000:g}k", f"on {load.route}"]
    if network.stopped_carriers:
        words.append(f"with {load.carrier}")
    words.append(f"eta {format_time(network.eta(load), network.now)}")
    words.append(f"sla {format_hours(network.buffer(load))}")
    words.append(f"late {format_hours(network.delay(load))}" if network.delay(load) else "on time")
    if load.id in shift.affected:
        words.append(_causes(shift, load))
    return " ".join(words)


def _causes(shift: Shift, load: Load) -> str:
    return f"due to {' and '.join(shift.task.causes(load.booking))}"


def _road(network: Network, road: Road, with_eta: bool) -> str:
    """The time shown is a newcomer's, queue included.

    The state comes before the id because a model reads left to right: a small one learns to copy what
    follows "clear" in some 25 examples, and had not learned to find what precedes it after 100.
    """
    room = max(0, network.room(road))
    minutes = road.minutes + (0 if road.flowing and room else QUEUE)
    time = f"eta {format_time(network.start + minutes, network.now)}" if with_eta else format_hours(minutes)
    if not road.flowing:
        return f"{road.congestion} {road.id} {time}"
    return (
        f"{road.congestion} {road.id} {time} room {room}"
        if room
        else f"full {road.id} {time} {road.congestion}"
    )
