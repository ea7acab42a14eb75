"""Whether a plan is valid, what it costs, and its published grade."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from math import exp

from dispatchlab.envs.pack_route.task import Instance, Plan, litres


@dataclass(frozen=True)
class Inspection:
    errors: tuple[str, ...]
    riders: dict[str, int]
    """The van of each parcel that has one."""
    loads_dl: tuple[int, ...]
    times_s: tuple[int, ...]
    clean_share: float
    """The share, by count, of the parcels that ride in a van within capacity."""
    misplaced_dl: int
    """Overflow plus unserved volume. The load of a van that the fleet doesn't have is unserved."""

    @property
    def valid(self) -> bool:
        return not self.errors

    @property
    def cost_s(self) -> int:
        return sum(self.times_s)


def inspect(instance: Instance, plan: Plan) -> Inspection:
    errors = (
        [f"{len(plan)} vans are used, but there are {instance.vans}"] if len(plan) > instance.vans else []
    )
    nodes = {stop: node for node, stop in enumerate(instance.stops, start=1)}
    routes = [_known_stops(van.route, number, nodes, errors) for number, van in enumerate(plan, start=1)]
    riders = _assign(instance, plan, routes, errors)
    loads, served = [0] * len(plan), set()
    for parcel in instance.parcels:
        if parcel.id in riders:
            loads[riders[parcel.id]] += parcel.volume_dl
            served.add((riders[parcel.id], parcel.stop))
    capacity = instance.capacity_dl
    for van, route in enumerate(routes):
        errors += [f"van {van + 1} drops nothing at {stop}" for stop in route if (van, stop) not in served]
        if loads[van] > capacity:
            errors.append(f"van {van + 1} carries {litres(loads[van])} l, over its {litres(capacity)} l")
    tours = [[0, *(nodes[stop] for stop in route), 0] if route else [] for route in routes]
    return Inspection(
        errors=tuple(errors),
        riders=riders,
        loads_dl=tuple(loads),
        times_s=tuple(sum(instance.travel_s[a][b] for a, b in pairwise(tour)) for tour in tours),
        clean_share=sum(loads[van] <= capacity for van in riders.values()) / len(instance.parcels),
        misplaced_dl=instance.volume_dl - sum(min(load, capacity) for load in loads[: instance.vans]),
    )


def mention(name: str) -> str:
    """A name that a model made up, quoted only if it can't pass for anything else in its next prompt."""
    return repr(name) if re.fullmatch(r"[\w .'-]{0,40}", name) else "(unprintable)"


def _known_stops(route: tuple[str, ...], number: int, nodes: dict[str, int], errors: list[str]) -> list[str]:
    visits = Counter(route)
    errors += [
        f"van {number} visits the unknown stop {mention(stop)}" for stop in visits if stop not in nodes
    ]
    known = [stop for stop in visits if stop in nodes]
    errors += [f"van {number} repeats {stop}" for stop in known if visits[stop] > 1]
    return known


def _assign(instance: Instance, plan: Plan, routes: list[list[str]], errors: list[str]) -> dict[str, int]:
    """Each parcel's van: the first that rightly lists it, or else the only one that visits its stop."""
    stop_of = {parcel.id: parcel.stop for parcel in instance.parcels}
    riders: dict[str, int] = {}
    visitors: dict[str, list[int]] = {stop: [] for stop in instance.stops}
    for van, (entry, route) in enumerate(zip(plan, routes, strict=True)):
        for stop in route:
            visitors[stop].append(van)
        for parcel in entry.parcels or ():
            if parcel not in stop_of:
                errors.append(f"van {van + 1} lists the unknown parcel {mention(parcel)}")
            elif parcel in riders:
                errors.append(f"{parcel} is listed twice")
            elif stop_of[parcel] not in route:
                errors.append(f"van {van + 1} lists {parcel} but skips its stop {stop_of[parcel]}")
            else:
                riders[parcel] = van
    errors += [f"{stop} is on no route" for stop, vans in visitors.items() if not vans]
    for parcel, stop in stop_of.items():
        if parcel not in riders and len(visitors[stop]) == 1:
            riders[parcel] = visitors[stop][0]
        elif parcel not in riders and visitors[stop]:
            errors.append(f"{parcel} is at the shared stop {stop}, so it must be listed under a van")
    return riders


def grade_cost(cost_s: int, optimum_s: int, floor_s: int) -> float:
    gap = max(0, cost_s - optimum_s) / (max(0, optimum_s - floor_s) + 100)
    return 0.2 + 0.8 * exp(-gap / 0.5)


def _cheapest_round_trip(instance: Instance) -> int:
    return min(instance.travel_s[0][1:]) + min(row[0] for row in instance.travel_s[1:])


def floor_cost(instance: Instance) -> int:
    """The grade's floor. It counts every van, needed or not."""
    return instance.vans * _cheapest_round_trip(instance)


def simple_bound(instance: Instance) -> int:
    """No plan costs less than the depot legs of the vans that the volume calls for."""
    return -(-instance.volume_dl // instance.capacity_dl) * _cheapest_round_trip(instance)


def feasibility(inspection: Inspection, instance: Instance) -> float:
    """1 for a valid plan and at most a half for any other, which closes the published grade's holes."""
    return 1.0 if inspection.valid else 0.5 * (1 - inspection.misplaced_dl / instance.volume_dl)
