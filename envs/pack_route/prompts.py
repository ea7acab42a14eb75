"""The task in as few tokens as it can be planned from."""

from collections.abc import Callable, Sequence

from dispatchlab.envs.pack_route.task import DEPOT, Instance, Parcel
from dispatchlab.envs.replies import to_json

NEIGHBOURS = 5
FULL_MATRIX_STOPS = 7
"""The most stops for which the default prompt holds every travel time."""

GOAL = (
    "Pack and route the vans for the least total driving time. "
    "Each van leaves the depot and returns to it, within capacity."
)
PLAN_FORM = (
    'a JSON array, one {"route":[stops in order]} a van. '
    'If vans share a stop, each adds "parcels":[ids] for what it drops there.'
)
RULES = f"{GOAL} Reply with {PLAN_FORM}"


def describe(instance: Instance, full_matrix: bool) -> str:
    """Volumes are in decilitres here: whole numbers are fewer tokens, and easier to add."""
    times = matrix(instance, range(len(instance.travel_s))) if full_matrix else _neighbours(instance)
    fleet = f"{instance.vans} vans of {instance.capacity_dl} dl"
    return "\n".join([fleet, "Volume by stop, largest first", *volumes(instance, str), *times])


def describe_coarsely(instance: Instance) -> str:
    """Two-digit volumes and ranked stops, which a small model can use, where exact figures are lost on it."""
    fleet = f"{instance.vans} vans, {percent(instance, instance.volume_dl)} percent of a van in all"
    lines = [
        fleet,
        "Percent by stop, largest first",
        *volumes(instance, lambda dl: str(percent(instance, dl))),
        "Nearest stops first",
    ]
    for node, name in enumerate([DEPOT, *instance.stops]):
        nearest = (_name(stop) for _, stop in _nearest(instance, node)[:FULL_MATRIX_STOPS])
        lines.append(f"{_name(name)}: {' '.join(nearest)}")
    return "\n".join(lines)


def percent(instance: Instance, volume_dl: int) -> int:
    """Rounded up, so that what adds up to 100 fits in a van."""
    return -(-100 * volume_dl // instance.capacity_dl)


def largest_stops_first(instance: Instance) -> list[tuple[str, list[Parcel]]]:
    totals = instance.stop_volumes()
    return sorted(instance.parcels_by_stop().items(), key=lambda each: -totals[each[0]])


def volumes(instance: Instance, show: Callable[[int], str]) -> list[str]:
    lines, totals = [], instance.stop_volumes()
    for stop, parcels in largest_stops_first(instance):
        # A stop's only parcel is never listed in a plan, so its id is left out.
        parts = ", ".join(f"{parcel.id} {show(parcel.volume_dl)}" for parcel in parcels)
        lines.append(f"{_name(stop)} {show(totals[stop])}{f' = {parts}' if len(parcels) > 1 else ''}")
    return lines


def matrix(instance: Instance, nodes: Sequence[int]) -> list[str]:
    names = [DEPOT, *map(_name, instance.stops)]
    rows = (f"{names[a]} {' '.join(str(instance.travel_s[a][b]) for b in nodes)}" for a in nodes)
    return [f"Seconds to {' '.join(names[node] for node in nodes)}", *rows]


def _name(stop: str) -> str:
    """In quotes where a user's name, such as "Dock 4", would run into the numbers beside it."""
    return stop if stop.isalnum() else to_json(stop)


def _neighbours(instance: Instance) -> list[str]:
    lines = ["Seconds from/to the depot, then to the nearest stops"]
    travel = instance.travel_s
    for node, stop in enumerate(instance.stops, start=1):
        nearest = ", ".join(
            f"{_name(name)} {seconds}" for seconds, name in _nearest(instance, node)[:NEIGHBOURS]
        )
        lines.append(f"{_name(stop)} {travel[0][node]}/{travel[node][0]}: {nearest}")
    return lines


def _nearest(instance: Instance, node: int) -> list[tuple[int, str]]:
    times = instance.travel_s[node]
    return sorted((times[other], name) for other, name in enumerate(instance.stops, 1) if other != node)
