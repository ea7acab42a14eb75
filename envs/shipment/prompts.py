"""The text that the agent reads. Tokens are the budget, so after the first look it gets only what changed."""

from collections.abc import Iterable, Set

from dispatchlab.envs.clock import HOUR, format_hours, format_time
from dispatchlab.envs.shipment.rules.chains import JOINT, MAX_LEGS
from dispatchlab.envs.shipment.rules.network import HANDOVER, MAX_PRIORITY, OVERTAKE, QUEUE, Load, Network
from dispatchlab.envs.shipment.rules.roads import Road
from dispatchlab.envs.shipment.rules.simulation import Simulation
from dispatchlab.envs.shipment.task import Mode, ShipmentTask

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
_REGIONS = (
    "get_network_status takes region, and shows one region a turn. Each region has its own priority list."
)
_FORECAST = "The status forecasts {} turns. A shipment loses each turn that its route is heavy or closed."
_LEGS = (
    f"new_route may chain up to {MAX_LEGS} legs at hubs: R1{JOINT}R2. Legs are by road unless marked, and "
    "each needs room. Changing legs takes the hub's transfer time, except road to road. "
    "A leg that lists departures leaves only then, every day."
)
_ONCE = "A shipment can be rerouted once a turn."
_ONE_WAY = "A shipment that is moving as a turn ends has set off, and can't be rerouted."


def rules(task: ShipmentTask, one_shot: bool) -> str:
    further = {
        _REGIONS: task.regions,
        _FORECAST.format(task.forecast_turns): task.forecast_turns,
        _LEGS: task.has_legs,
        _ONCE: task.one_reroute_a_turn,
        _ONE_WAY: (task.forecast_turns or task.has_legs) and not one_shot,
    }
    return "\n".join([ONE_SHOT_RULES if one_shot else RULES, *(rule for rule in further if further[rule])])


def briefing(simulation: Simulation) -> str:
    network = simulation.network
    lines = [_turn_line(network, with_day=True)]
    loads = list(network.loads.values())
    for region in simulation.task.regions or (None,):
        lines += [f"Region {region}"] if region else []
        here = (load for load in loads if network.region(load) == region)
        lines += _by_lane((network.roads[load.route].lane, _shipment(simulation, load)) for load in here)
    if hubs := [f"{hub.name} {format_hours(round(hub.transfer_h * HOUR))}" for hub in simulation.task.hubs]:
        lines.append(f"Transfer at hubs: {', '.join(hubs)}")
    if network.stopped_carriers:
        working = [carrier for carrier in network.carriers if carrier not in network.stopped_carriers]
        stopped = sorted(network.stopped_carriers)
        lines.append(f"Carriers stopped: {', '.join(stopped)}. Working: {', '.join(working) or 'none'}")
    return "\n".join(lines)


def new_turn(simulation: Simulation, before: Network, affected_before: frozenset[str]) -> list[str]:
    network = simulation.network
    lines = [_turn_line(network, with_day=False)]
    for load in network.loads.values():
        if load.id in simulation.affected - affected_before:
            lines.append(f"{position(network, load)} {_causes(simulation, load)}")
        elif network.etas[load.id] != before.etas[load.id]:
            lines.append(position(network, load))
    if gone := [key for key, load in network.loads.items() if load.set_off and not before.loads[key].set_off]:
        lines.append(f"Set off: {', '.join(gone)}")
    return lines


def status(network: Network, last_seen: Network | None = None, one_shot: bool = False) -> list[str]:
    """The routes that have changed. Lanes with held shipments come first, and repeat all that a move needs.

    A small model can't piece a lane's present state together from the changes of several turns.
    """
    # A leg has no ETA of its own.
    with_eta = one_shot and not network.one_way
    held = {} if one_shot or network.one_way else network.held_by_lane()
    lanes: dict[str, list[str]] = {lane: [] for lane in held}
    for road in network.roads.values():
        if road.chained:
            continue
        line = _road(network, road, with_eta)
        changed = last_seen is None or line != _road(last_seen, last_seen.roads[road.id], with_eta)
        if changed or (road.lane in held and network.is_open(road)):
            lanes.setdefault(road.lane, []).append(line)
    for lane, loads in held.items():
        lanes[lane] += [_holdup(network, load) for load in loads]
    return _by_lane((lane, line) for lane, lines in lanes.items() for line in lines) or ["No change"]


def after_moves(
    simulation: Simulation, before: Network, rerouted: Set[str], region: str | None
) -> dict[str, str]:
    """A line for each shipment whose customer may now be owed news, with all that a message needs."""
    network, untold = simulation.network, simulation.affected - simulation.told.keys()
    return {
        key: position(network, load) + f" {_causes(simulation, load)}" * (key in simulation.affected)
        for key, load in network.loads.items()
        if key in rerouted
        or network.etas[key] != before.etas[key]
        or (key in untold and network.region(load) == region)
    }


def position(network: Network, load: Load) -> str:
    line = f"{load.id} on {load.route} eta {format_time(network.eta(load), network.now)}"
    return f"{line} sla {format_hours(network.buffer(load))}" if network.buffer(load) < 0 else line


def _turn_line(network: Network, with_day: bool) -> str:
    now = format_time(network.now, None if with_day else network.start)
    return f"Turn {network.turn + 1}/{network.turns}, {now}"


def _by_lane(lines: Iterable[tuple[str, str]]) -> list[str]:
    lanes: dict[str, list[str]] = {}
    for lane, line in lines:
        lanes.setdefault(lane, [lane]).append(line)
    return [line for block in lanes.values() for line in block]


def _shipment(simulation: Simulation, load: Load) -> str:
    network, booking = simulation.network, load.booking
    words = [load.id, f"perishable {booking.cargo}" if booking.perishable else booking.cargo]
    if booking.customer:
        words.append(f"for {booking.customer}")
    words += [f"Rs{booking.value / 1000:g}k", f"on {load.route}"]
    if network.stopped_carriers:
        words.append(f"with {load.carrier}")
    words.append(f"eta {format_time(network.eta(load), network.now)}")
    words.append(f"sla {format_hours(network.buffer(load))}")
    words.append(f"late {format_hours(network.delay(load))}" if network.delay(load) else "on time")
    if load.id in simulation.affected:
        words.append(_causes(simulation, load))
    return " ".join(words)


def _holdup(network: Network, load: Load) -> str:
    states = ["stopped"] * (load.carrier in network.stopped_carriers) + ["queued"] * network.queued(load)
    return f"{load.id} {' and '.join(states)} on {load.route}"


def _causes(simulation: Simulation, load: Load) -> str:
    return f"due to {' and '.join(simulation.task.causes(load.booking))}"


def _road(network: Network, road: Road, with_eta: bool) -> str:
    names = [road.id] if road.mode is Mode.ROAD else [road.id, road.mode]
    line = _state(network, road, names, with_eta)
    if road.departures:
        line += f" departs {' '.join(format_time(time, now=0) for time in road.departures)}"
    last = road
    for turn, roads in enumerate(network.forecast, start=network.turn + 2):
        if (later := roads[road.id]) != last:
            state = _state(network, later, [], with_eta) if later.flowing or later.room else later.congestion
            line += f"; turn {turn}: {state}"
        last = later
    return line


def _state(network: Network, road: Road, names: list[str], with_eta: bool) -> str:
    """The time shown is a newcomer's, queue included.

    The state comes before the id because a model reads left to right: a small one learns to copy what
    follows "clear" in some 25 examples, and had not learned to find what precedes it after 100.
    """
    room = network.room(road)
    minutes = road.minutes + (0 if network.is_open(road) else QUEUE)
    time = f"eta {format_time(network.start + minutes, network.now)}" if with_eta else format_hours(minutes)
    label = " ".join([*names, time])
    if not road.flowing:
        return f"{road.congestion} {label}" + f" room {room}" * (road.room > 0)
    if room > 0:
        return f"{road.congestion} {label} room {room}"
    return f"full {label} {road.congestion}" + f" room {room}" * (room < 0)
