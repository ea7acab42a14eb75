"""The reference solver: PyVRP, with a client for each parcel so that vans can share a stop."""

import warnings
from functools import lru_cache
from itertools import count
from math import inf
from statistics import fmean
from time import monotonic
from typing import Any

import numpy as np
import pyvrp
from pyvrp.exceptions import PenaltyBoundWarning
from pyvrp.search import NeighbourhoodParams
from pyvrp.stop import MaxIterations, MaxRuntime, MultipleCriteria

from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.solvers.tours import Tour, to_plan, tour_cost
from dispatchlab.envs.pack_route.task import Instance, Plan

_RUNS = 4
_ITERATIONS = (30, 5_000)
"""The bounds on one run, which takes the square of the stops."""
_OVERLOAD_PRICE = 20
"""The most that overloading by one average parcel costs, in average legs."""


@lru_cache(maxsize=256)
def solve(instance: Instance, time_limit: float | None = None) -> Plan:
    """A valid plan. With no time limit it stops on iterations, so an instance always gets the same one."""
    deadline = monotonic() + (time_limit or inf)
    packing = any_packing(instance.volumes(), instance.vans, instance.capacity_dl)
    data, nodes = _problem_data(instance), instance.parcel_nodes()
    by_stop = sorted(range(len(nodes)), key=nodes.__getitem__)
    start = pyvrp.Solution(
        data, [[each for each in by_stop if packing[each] == van] for van in sorted(set(packing))]
    )
    keeper = _BestValidPlan(instance, start)
    fewest, most = _ITERATIONS
    iterations = min(most, max(fewest, len(instance.stops) ** 2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PenaltyBoundWarning)  # the keeper always holds a feasible plan
        for seed in range(_RUNS) if time_limit is None else count():
            if (left := deadline - monotonic()) <= 0:
                break
            stop = MultipleCriteria([MaxIterations(iterations), MaxRuntime(left)])
            pyvrp.solve(data, stop, seed, False, params=_parameters(instance, keeper), initial_solution=start)
    return keeper.plan


def _problem_data(instance: Instance) -> pyvrp.ProblemData:
    travel: Any = np.array(instance.travel_s)
    np.fill_diagonal(travel, 0)
    clients = zip(instance.parcel_nodes(), instance.volumes(), strict=True)
    return pyvrp.ProblemData(
        locations=[pyvrp.Location(0, 0) for _ in travel],
        clients=[pyvrp.Client(node, delivery=[volume]) for node, volume in clients],
        depots=[pyvrp.Depot(0)],
        vehicle_types=[pyvrp.VehicleType(instance.vans, capacity=[instance.capacity_dl])],
        distance_matrices=[travel],
        duration_matrices=[np.zeros_like(travel)],
    )


def _parameters(instance: Instance, keeper: "_BestValidPlan") -> pyvrp.SolveParams:
    """PyVRP's defaults suit runs of minutes. These let a short run cross overloaded plans at once."""
    seconds_a_dl = (1 + fmean(map(fmean, instance.travel_s))) / fmean(instance.volumes())
    return pyvrp.SolveParams(
        ils=pyvrp.IteratedLocalSearchParams(history_length=30, callbacks=keeper),
        penalty=pyvrp.PenaltyParams(
            solutions_between_updates=25, min_penalty=0.0, max_penalty=_OVERLOAD_PRICE * seconds_a_dl
        ),
        neighbourhood=NeighbourhoodParams(num_neighbours=20),
    )


class _BestValidPlan(pyvrp.IteratedLocalSearchCallbacks):
    """Travel times break the triangle inequality, so PyVRP may return to a stop as a short cut.

    The rules forbid that. Its best plan may not be the best once repaired, so each promising one is.
    """

    def __init__(self, instance: Instance, start: pyvrp.Solution) -> None:
        self._instance = instance
        self._nodes = instance.parcel_nodes()
        self._cost = inf
        self.plan: Plan = ()
        self.on_best(start)

    def on_iteration(self, current: pyvrp.Solution, candidate: pyvrp.Solution, *_: object) -> None:
        self.on_best(candidate)

    def on_best(self, best: pyvrp.Solution) -> None:
        if not best.is_feasible() or best.distance() >= self._cost:
            return
        loads = [[activity.idx for activity in route if activity.is_client()] for route in best.routes()]
        tours = [self._repair([self._nodes[parcel] for parcel in load]) for load in loads]
        cost = sum(tour_cost(self._instance, tour) for tour in tours)
        if cost < self._cost:
            packing = [
                van for _, van in sorted((each, van) for van, load in enumerate(loads) for each in load)
            ]
            self._cost, self.plan = cost, to_plan(self._instance, packing, tours)

    def _repair(self, visits: list[int]) -> Tour:
        """Keep one visit to each stop: the first or the last, whichever makes the shorter tour."""
        firsts, lasts = list(dict.fromkeys(visits)), list(dict.fromkeys(reversed(visits)))[::-1]
        return min(firsts, lasts, key=lambda tour: tour_cost(self._instance, tour))
