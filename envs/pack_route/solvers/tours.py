"""The best order for one van's stops, and the plan that a packing leads to."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, permutations

from ortools.sat.python import cp_model

from dispatchlab.envs.pack_route.task import Instance, Plan, Van

Packing = Sequence[int]
Tour = Sequence[int]

_BRUTE_FORCE_STOPS = 6
_TOUR_WORK_LIMIT = 10.0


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
    """Optimal at the sizes of the published tasks. Far beyond them, the best found within a limit."""
    if len(nodes) <= _BRUTE_FORCE_STOPS:
        return min(permutations(nodes), key=lambda tour: tour_cost(instance, tour))
    model = cp_model.CpModel()
    arcs = {(a, b): model.new_bool_var("") for a, b in permutations((0, *nodes), 2)}
    model.add_circuit([(a, b, used) for (a, b), used in arcs.items()])
    model.minimize(sum(instance.travel_s[a][b] * used for (a, b), used in arcs.items()))
    solver = repeatable_solver(_TOUR_WORK_LIMIT)
    solver.parameters.linearization_level = 2  # subtour cuts
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return nodes
    return follow({a: b for (a, b), used in arcs.items() if solver.value(used)})


def to_plan(instance: Instance, packing: Packing, tours: Sequence[Tour]) -> Plan:
    """Parcels are listed only at stops that vans share, and unused vans are left out."""
    visits = Counter(instance.stops[node - 1] for tour in tours for node in tour)
    listed: list[list[str]] = [[] for _ in tours]
    for parcel, van in zip(instance.parcels, packing, strict=True):
        if visits[parcel.stop] > 1:
            listed[van].append(parcel.id)
    return tuple(
        Van(route=tuple(instance.stops[node - 1] for node in tour), parcels=tuple(parcels))
        for tour, parcels in zip(tours, listed, strict=True)
        if tour
    )


def route_packing(instance: Instance, packing: Packing) -> Plan:
    nodes: list[set[int]] = [set() for _ in range(max(packing) + 1)]
    for node, van in zip(instance.parcel_nodes(), packing, strict=True):
        nodes[van].add(node)
    return to_plan(instance, packing, [best_tour(instance, sorted(each)) for each in nodes])
