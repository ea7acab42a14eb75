"""The task in as few tokens as it can be planned from."""

from collections.abc import Callable, Sequence

from dispatchlab.envs.pack_route import rule_prompts
from dispatchlab.envs.pack_route.rule_prompts import rounded_up
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Parcel, kilos
from dispatchlab.envs.replies import to_json

NEIGHBOURS = 5
FULL_MATRIX_STOPS = 7
"""The most stops for which the default prompt holds every travel time."""
TIMED_MATRIX_STOPS = 25
"""The same where the clock counts, since the next stop in time is often not a near one."""
_UNITS = {1: "Seconds", 60: "Minutes"}

GOAL = (
    "Pack and route the vans for the least total driving time. "
    "Each van leaves the depot and returns to it, within capacity."
)
PLAN_FORM = (
    'a JSON array, one {"route":[stops in order]} a van. '
    'If vans share a stop, each adds "parcels":[ids] for what it drops there.'
)


def rules(instance: Instance, unit: str) -> str:
    return f"{GOAL}{rule_prompts.terse_rules(instance, unit)} Reply with {PLAN_FORM}"


def shows_matrix(instance: Instance) -> bool:
    return len(instance.stops) <= (TIMED_MATRIX_STOPS if instance.timed else FULL_MATRIX_STOPS)


def describe(instance: Instance, full_matrix: bool) -> str:
    """Volumes are in decilitres here: whole numbers are fewer tokens, and easier to add."""
    times = matrix(instance, range(len(instance.travel_s))) if full_matrix else _neighbours(instance)
    fleet = rule_prompts.fleet(instance, lambda dl: f"{dl} dl")
    return "\n".join([fleet, *orders(instance, "Volume", str), *times])


def describe_coarsely(instance: Instance) -> str:
    """Two-digit volumes and ranked stops, which a small model can use, where exact figures are lost on it.

    Where the clock counts, it is in whole minutes. Every figure is rounded to the safe side.
    """
    fleet = f"{instance.vans} vans, {percent(instance, instance.volume_dl)} percent of a van in all"
    if instance.fleet:
        fleet = rule_prompts.fleet(
            instance, lambda dl: f"{100 * dl // instance.capacity_dl} percent", tick=60
        )
    lines = [fleet, *orders(instance, "Percent", lambda dl: str(percent(instance, dl)), tick=60)]
    if instance.timed and shows_matrix(instance):
        return "\n".join([*lines, *matrix(instance, range(len(instance.travel_s)), tick=60)])
    if instance.timed:
        return "\n".join([*lines, *_neighbours(instance, tick=60)])
    lines.append("Nearest stops first")
    for node, name in enumerate([DEPOT, *instance.stops]):
        nearest = (_name(stop) for _, stop in _nearest(instance, node)[:FULL_MATRIX_STOPS])
        lines.append(f"{_name(name)}: {' '.join(nearest)}")
    return "\n".join(lines)


def orders(instance: Instance, title: str, volume: Callable[[int], str], tick: int = 1) -> list[str]:
    """What each stop asks for, as far as a rule bears on it. `tick` is the seconds in the unit of time."""
    lines = []
    if rule_prompts.has_volumes(instance):
        lines += [f"{title} by stop, largest first", *_amounts(instance, lambda each: each.load.dl, volume)]
    if rule_prompts.has_weights(instance):
        lines += ["Kg by stop", *_amounts(instance, lambda each: each.load.g, kilos)]
    return lines + rule_prompts.windows(instance, _name, tick)


def percent(instance: Instance, volume_dl: int) -> int:
    """Rounded up, so that what adds up to 100 fits in a van."""
    return -(-100 * volume_dl // instance.capacity_dl)


def largest_stops_first(instance: Instance) -> list[tuple[str, list[Parcel]]]:
    totals = instance.stop_volumes()
    return sorted(instance.parcels_by_stop().items(), key=lambda each: -totals[each[0]])


def matrix(instance: Instance, nodes: Sequence[int], tick: int = 1) -> list[str]:
    names, travel = [DEPOT, *map(_name, instance.stops)], instance.travel_s
    rows = (f"{names[a]} {' '.join(str(rounded_up(travel[a][b], tick)) for b in nodes)}" for a in nodes)
    return [f"{_UNITS[tick]} to {' '.join(names[node] for node in nodes)}", *rows]


def _amounts(instance: Instance, amount: Callable[[Parcel], int], show: Callable[[int], str]) -> list[str]:
    lines = []
    for stop, parcels in largest_stops_first(instance):
        # A stop's only parcel is never listed in a plan, so its id is left out.
        parts = ", ".join(f"{parcel.id} {show(amount(parcel))}" for parcel in parcels)
        lines.append(
            f"{_name(stop)} {show(sum(map(amount, parcels)))}{f' = {parts}' if len(parcels) > 1 else ''}"
        )
    return lines


def _name(stop: str) -> str:
    """In quotes where a user's name, such as "Dock 4", would run into the numbers beside it."""
    return stop if stop.isalnum() else to_json(stop)


def _neighbours(instance: Instance, tick: int = 1) -> list[str]:
    lines = [f"{_UNITS[tick]} from/to the depot, then to the nearest stops"]
    travel = instance.travel_s
    for node, stop in enumerate(instance.stops, start=1):
        nearest = ", ".join(
            f"{_name(name)} {rounded_up(seconds, tick)}"
            for seconds, name in _nearest(instance, node)[:NEIGHBOURS]
        )
        out, back = rounded_up(travel[0][node], tick), rounded_up(travel[node][0], tick)
        lines.append(f"{_name(stop)} {out}/{back}: {nearest}")
    return lines


def _nearest(instance: Instance, node: int) -> list[tuple[int, str]]:
    times = instance.travel_s[node]
    return sorted((times[other], name) for other, name in enumerate(instance.stops, 1) if other != node)
