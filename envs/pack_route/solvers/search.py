"""How PyVRP's time is spent: on single parcels where a day is small, and else on whole stops first."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from math import inf
from time import monotonic

from pyvrp.stop import MaxIterations, MaxRuntime, MultipleCriteria

from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion, nearest_neighbour
from dispatchlab.envs.pack_route.solvers.drafts import Day, Draft, Drop
from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.solvers.routing import Routing
from dispatchlab.envs.pack_route.task import MAX_STOPS, Instance, Plan

_SMALL_DAY = (40, 200)
"""The most stops and parcels for which each parcel is a client."""
_FEW_PARCELS = 5
"""At a stop. With more, a parcel's nearest neighbours are all at its own stop, and whole stops never move."""
_SHORT_RUNS = 4
_SHORT_RUN_ITERATIONS = (30, 5_000)
_ITERATIONS = (150, 8_000)
"""The bounds on a run. Between them it grows as the square of the stops."""
_ITERATIONS_A_SECOND = 2_000
"""Roughly. It only sets how patient a run with a time limit is."""
_MOST_PIECES = 300
"""Of all stops together, when they are cut up."""


def search(instance: Instance, time_limit: float | None = None) -> Plan:
    """A plan that breaks no rule. Only on a day that is not plain may it skip stops."""
    return repeatable_search(instance) if time_limit is None else _search(instance, monotonic() + time_limit)


@lru_cache(maxsize=256)
def repeatable_search(instance: Instance) -> Plan:
    return _search(instance, inf)


def _search(instance: Instance, deadline: float) -> Plan:
    day, (most_stops, most_parcels) = Day(instance), _SMALL_DAY
    if not instance.plain or len(instance.stops) > most_stops or len(instance.parcels) > most_parcels:
        return day.plan(_by_stop(day, deadline))
    if all(len(stop.parcels) <= _FEW_PARCELS for stop in day.stops.values()):
        return day.plan(_by_parcel(day, deadline))
    return day.plan(min(_by_parcel(day, _share(deadline, 0.5)), _by_stop(day, deadline), key=day.rank))


def _share(deadline: float, share: float) -> float:
    return monotonic() + share * (deadline - monotonic())


def _any_packing(day: Day) -> Draft:
    return day.from_packing(any_packing(day.instance.volumes(), day.instance.vans, day.instance.capacity_dl))


def _by_parcel(day: Day, deadline: float) -> Draft:
    parcels = [day.drop(node, [parcel]) for parcel, node in enumerate(day.instance.parcel_nodes())]
    routing = Routing(day, parcels, _any_packing(day))
    fewest, most = _SHORT_RUN_ITERATIONS
    iterations = min(most, max(fewest, len(day.stops) ** 2))
    for seed in range(_SHORT_RUNS) if deadline == inf else count():
        if (left := deadline - monotonic()) <= 0:
            break
        stop = MultipleCriteria([MaxIterations(iterations), MaxRuntime(left)])
        routing.run(stop, seed, routing.for_short_runs())
    return routing.best()


def _by_stop(day: Day, deadline: float) -> Draft:
    draft = _first_draft(day)
    servable = {node for node in day.skipped(draft) if day.obstacle(node) is None}
    pieces = min(_FEW_PARCELS, _MOST_PIECES // len(day.stops))
    # A run that may skip stops serves as many as it can. A last one cuts stops up, for vans to share.
    runs = [1, 1] if servable else [1]
    if pieces > 1 and len(day.loads) > len(day.stops):
        runs.append(pieces)
    fewest, most = _ITERATIONS
    for seed, cut_into in enumerate(runs):
        if not (bundles := list(_bundles(day, draft, servable, cut_into))) or monotonic() >= deadline:
            break
        routing = Routing(day, bundles, draft)
        if deadline == inf:
            # A very full fleet shares so many stops that each iteration takes far longer.
            affordable = int(most * min(1, MAX_STOPS / len(bundles)) ** 2)
            iterations = max(fewest, min(affordable, len(day.stops) ** 2))
            routing.run(MaxIterations(iterations), seed, routing.for_iterations(iterations))
        else:
            seconds = max(0, deadline - monotonic()) / (len(runs) - seed)
            routing.run(
                MaxRuntime(seconds), seed, routing.for_iterations(int(seconds * _ITERATIONS_A_SECOND))
            )
        draft = cheapest_insertion(day, routing.best())
    return draft


def _first_draft(day: Day) -> Draft:
    drafts = [nearest_neighbour(day), nearest_neighbour(day, split=True), cheapest_insertion(day)]
    best = min(drafts, key=day.rank)
    return _any_packing(day) if day.instance.plain and day.skipped(best) else best


def _bundles(day: Day, draft: Draft, servable: set[int], pieces: int) -> Iterator[Drop]:
    """The draft's drops, and the stops that it might add, each dealt into that many pieces."""
    drops = [drop for drops in draft for drop in drops]
    for node in sorted(servable.intersection(day.skipped(draft))):
        rest = day.stops[node]
        while rest.parcels:  # a stop may need several vans
            parts = (day.divide(rest, vehicle.room) for vehicle in day.vehicles)
            vanful, rest = max(parts, key=lambda part: len(part[0].parcels))
            drops.append(vanful)
    for drop in drops:
        for first in range(min(pieces, len(drop.parcels))):
            yield day.drop(drop.node, drop.parcels[first::pieces])
