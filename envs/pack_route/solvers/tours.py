"""The best order for one van's stops, and the plan that a packing leads to."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import Any

import numpy as np
import pyvrp
from ortools.sat.python import cp_model
from pyvrp.stop import MaxIterations

from dispatchlab.envs.pack_route.task import Instance, Plan, Van

Packing = Sequence[int]
Tour = Sequence[int]

_BRUTE_FORCE_STOPS = 6
_EXACT_STOPS = 40
_TOUR_WORK_LIMIT = 10.0
_TOUR_ITERATIONS = 100


def repeatable_solver(work_limit: float, seed: int = 0) -> cp_model.CpSolver:
    """One worker and a limit on work, not on time, so that a seed always gives the same answer."""
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.random_seed = seed
    solver.parameters.max_deterministic_time = work_limit
    return solver


def tour_cost(instance: Instance, tour: Tour) -> int:
    return sum(instance.travel_s[a][b] for a, b in pairwise((0, *tour, 0))) if tour else 0


def follow(successor: dict[int, int]) -> list[int]:
    """The tour that leaves the depot along these arcs."""
    tour, node = [], successor.get(0, 0)
    while node:
        tour.append(node)
        node = successor[node]
    return tour


def best_tour(instance: Instance, nodes: Tour) -> Tour:
    """Optimal at the sizes of the published tasks. Beyond them, what a short search finds."""
    if len(nodes) <= _BRUTE_FORCE_STOPS:
        return min(permutations(nodes), key=lambda tour: tour_cost(instance, tour))
    if len(nodes) > _EXACT_STOPS:
        return _short_tour(instance, nodes)
    model = cp_model.CpModel()
    arcs = {(a, b): model.new_bool_var("") for a, b in permutations((0, *nodes), 2)}
    model.add_circuit([(a, b, used) for (a, b), used in arcs.items()])
    model.minimize(sum(instance.travel_s[a][b] * used for (a, b), used in arcs.items()))
    solver = repeatable_solver(_TOUR_WORK_LIMIT)
    solver.parameters.linearization_level = 2  # subtour cuts
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return nodes
    return follow({a: b for (a, b), used in arcs.items() if solver.value(used)})


def _short_tour(instance: Instance, nodes: Tour) -> Tour:
    travel = _times_among(instance, nodes)
    data = pyvrp.ProblemData(
        locations=[pyvrp.Location(0, 0) for _ in travel],
        clients=[pyvrp.Client(place) for place in range(1, len(travel))],
        depots=[pyvrp.Depot(0)],
        vehicle_types=[pyvrp.VehicleType()],
        distance_matrices=[travel],
        duration_matrices=[np.zeros_like(travel)],
    )
    (route,) = pyvrp.solve(data, MaxIterations(_TOUR_ITERATIONS), collect_stats=False).best.routes()
    return [nodes[activity.idx] for activity in route if activity.is_client()]


def tour_bound(instance: Instance, nodes: Tour) -> int:
    """No tour of these stops costs less than the cheapest way to give each place a next one."""
    from scipy.optimize import linear_sum_assignment

    if not nodes:
        return 0
    travel = _times_among(instance, nodes).astype(float)
    np.fill_diagonal(travel, np.inf)
    return int(travel[linear_sum_assignment(travel)].sum())


def _times_among(instance: Instance, nodes: Tour) -> Any:
    places = (0, *nodes)
    return np.array([[instance.travel_s[a][b] if a != b else 0 for b in places] for a in places])


def to_plan(instance: Instance, packing: Packing, tours: Sequence[Tour]) -> Plan:
    """A tour for each van, in the fleet's order. Parcels are listed only at stops that vans share."""
    visits = Counter(instance.stops[node - 1] for tour in tours for node in tour)
    listed: list[list[str]] = [[] for _ in tours]
    for parcel, van in zip(instance.parcels, packing, strict=True):
        if visits[parcel.stop] > 1:
            listed[van].append(parcel.id)
    return tuple(
        entry_for(instance, van, [instance.stops[node - 1] for node in tour], listed[van])
        for van, tour in enumerate(tours)
        if tour
    )


def entry_for(instance: Instance, van: int, route: Sequence[str], parcels: Sequence[str]) -> Van:
    """It names its van where the day has a fleet."""
    name = {"van": instance.fleet[van].id} if instance.fleet else {}
    return Van(route=tuple(route), parcels=tuple(parcels), **name)


def stops_by_van(instance: Instance, packing: Packing) -> list[Tour]:
    nodes: list[set[int]] = [set() for _ in range(max(packing) + 1)]
    for node, van in zip(instance.parcel_nodes(), packing, strict=True):
        nodes[van].add(node)
    return [sorted(each) for each in nodes]


def route_packing(instance: Instance, packing: Packing) -> Plan:
    return to_plan(instance, packing, [best_tour(instance, each) for each in stops_by_van(instance, packing)])
