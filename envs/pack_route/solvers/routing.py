"""A day as PyVRP's problem. A client is a bundle of parcels for one stop, so vans can share a stop."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pyvrp
from pyvrp.exceptions import PenaltyBoundWarning
from pyvrp.search import NeighbourhoodParams
from pyvrp.stop import StoppingCriterion

from dispatchlab.envs.pack_route.solvers.drafts import Day, Draft, Drop
from dispatchlab.envs.pack_route.solvers.tours import Tour, tour_cost
from dispatchlab.envs.pack_route.task import Load

_OVERLOAD_PRICE = 20
"""In a short run, the most that overloading by one average parcel costs, in average legs."""
_BRIMFUL, _BRIMFUL_PRICE = 0.98, 200
"""A search seldom finds its way back from an overload of a fleet this full, so that starts dearer."""
_PRIZE = 4
"""For serving a stop that may be skipped, in the day's longest legs."""


@dataclass
class _Penalties(pyvrp.PenaltyParams):
    """PyVRP starts all at one value, which can't suit decilitres, grams and seconds at once."""

    loads: tuple[float, ...] = ()
    lateness: float = 1.0

    def midpoint_penalties(self, data: pyvrp.ProblemData) -> tuple[list[float], float, float]:
        return list(self.loads), self.lateness, self.lateness


class Routing(pyvrp.IteratedLocalSearchCallbacks):
    """Runs PyVRP from a draft, and keeps the best plan that it passes through.

    Travel times break the triangle inequality, so PyVRP may return to a stop as a short cut. The rules forbid
    that. Its best plan may not be the best once repaired, so each promising one is.
    """

    def __init__(self, day: Day, bundles: Sequence[Drop], start: Draft) -> None:
        """No bundle may lie across two drops of `start`. If that leaves any out, any stop may be skipped."""
        self._day, self._bundles = day, bundles
        self._dimensions = 2 if any(vehicle.capacity_g for vehicle in day.vehicles) else 1
        kinds: dict[tuple[Load, tuple[int, int]], list[int]] = {}
        for van, vehicle in enumerate(day.vehicles):
            kinds.setdefault((vehicle.room, vehicle.shift), []).append(van)
        self._kinds = list(kinds.values())
        bundle_of = {parcel: number for number, bundle in enumerate(bundles) for parcel in bundle.parcels}
        visits = [
            list(dict.fromkeys(bundle_of[p] for drop in drops for p in drop.parcels)) for drops in start
        ]
        self._may_skip = sum(map(len, visits)) < len(bundles)
        self._prize = _PRIZE * (1 + max(map(max, day.timing.travel)))
        self._data = self._problem_data()
        kind_of = {van: kind for kind, vans in enumerate(self._kinds) for van in vans}
        routes = [pyvrp.Route(self._data, each, kind_of[van]) for van, each in enumerate(visits) if each]
        self._start = pyvrp.Solution(self._data, routes)
        self._rank = len(day.stops) + 1, 0
        self._best: dict[int, tuple[list[int], Tour]] = {}
        self.on_best(self._start)

    def run(self, stop: StoppingCriterion, seed: int, parameters: pyvrp.SolveParams) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PenaltyBoundWarning)  # the start is feasible
            pyvrp.solve(self._data, stop, seed, False, params=parameters, initial_solution=self._start)

    def best(self) -> Draft:
        draft: list[list[Drop]] = [[] for _ in self._day.vehicles]
        for van, (clients, tour) in self._best.items():
            parcels: dict[int, list[int]] = {node: [] for node in tour}
            for client in clients:
                parcels[self._bundles[client].node] += self._bundles[client].parcels
            draft[van] = [self._day.drop(node, each) for node, each in parcels.items()]
        return draft

    def for_short_runs(self) -> pyvrp.SolveParams:
        """PyVRP's defaults suit runs of minutes. These let a short run cross overloaded plans at once."""
        seconds_a_dl = self._average_leg() / (fmean(bundle.load.dl for bundle in self._bundles) or 1)
        return pyvrp.SolveParams(
            ils=pyvrp.IteratedLocalSearchParams(history_length=30, callbacks=self),
            penalty=pyvrp.PenaltyParams(
                solutions_between_updates=25, min_penalty=0.0, max_penalty=_OVERLOAD_PRICE * seconds_a_dl
            ),
            neighbourhood=NeighbourhoodParams(num_neighbours=20),
        )

    def for_iterations(self, iterations: int) -> pyvrp.SolveParams:
        """For a run of about this length. A breach starts at the price of what it could gain."""
        leg = self._average_leg()
        gain = _PRIZE * self._prize if self._may_skip else 2 * leg
        averages = [fmean(each) or 1 for each in zip(*(bundle.load for bundle in self._bundles), strict=True)]
        rooms = Load.of(vehicle.room for vehicle in self._day.vehicles)
        if any(
            len(self._bundles) * each > _BRIMFUL * room for each, room in zip(averages, rooms, strict=True)
        ):
            gain = max(gain, _BRIMFUL_PRICE * leg)
        return pyvrp.SolveParams(
            ils=pyvrp.IteratedLocalSearchParams(
                history_length=min(300, max(20, iterations // 50)), callbacks=self
            ),
            penalty=_Penalties(
                solutions_between_updates=min(100, max(10, iterations // 100)),
                min_penalty=0.0,
                max_penalty=10.0 * self._prize,
                loads=tuple(gain / average for average in averages[: self._dimensions]),
                lateness=gain / leg,
            ),
            neighbourhood=NeighbourhoodParams(num_neighbours=25),
        )

    def on_iteration(self, current: pyvrp.Solution, candidate: pyvrp.Solution, *_: object) -> None:
        self.on_best(candidate)

    def on_best(self, best: pyvrp.Solution) -> None:
        if not best.is_feasible():
            return
        skipped = {self._bundles[each.idx].node for each in best.unplanned()} if self._may_skip else set()
        if (len(skipped), best.distance()) >= self._rank:
            return
        free, found = [iter(vans) for vans in self._kinds], {}
        for route in best.routes():
            van = next(free[route.vehicle_type()])
            clients = [each.idx for each in route if each.is_client()]
            clients = [client for client in clients if self._bundles[client].node not in skipped]
            if (tour := self._repair(van, [self._bundles[client].node for client in clients])) is None:
                return
            found[van] = clients, tour
        rank = len(skipped), sum(tour_cost(self._day.instance, tour) for _, tour in found.values())
        if rank < self._rank:
            self._rank, self._best = rank, found

    def _repair(self, van: int, visits: list[int]) -> Tour | None:
        """Keep one visit to each stop: the first or the last, whichever makes the shorter tour on time."""
        day = self._day
        tours = [list(dict.fromkeys(visits)), list(dict.fromkeys(reversed(visits)))[::-1]]
        for tour in sorted(tours, key=lambda tour: tour_cost(day.instance, tour)):
            if day.instance.plain or day.timing.schedule(day.vehicles[van], tour).on_time:
                return tour
        return None

    def _average_leg(self) -> float:
        return 1 + fmean(map(fmean, self._day.timing.travel))

    def _problem_data(self) -> pyvrp.ProblemData:
        day, timed = self._day, self._day.instance.timed
        travel: Any = np.array(day.timing.travel)
        # The service goes into the leg that leaves a stop, so that its bundles take it once between them.
        durations = travel + np.array(day.timing.service)[:, None] if timed else np.zeros_like(travel)
        for matrix in (travel, durations):
            np.fill_diagonal(matrix, 0)

        def within(span: tuple[int, int]) -> dict[str, Any]:
            return {"tw_early": span[0], "tw_late": span[1]} if timed else {}

        clients = [
            pyvrp.Client(
                node,
                delivery=list(load[: self._dimensions]),
                prize=self._prize * len(parcels) // len(day.stops[node].parcels) if self._may_skip else 0,
                required=not self._may_skip,
                **within(day.timing.windows[node]),
            )
            for node, parcels, load in self._bundles
        ]
        kinds = [(len(vans), day.vehicles[vans[0]]) for vans in self._kinds]
        return pyvrp.ProblemData(
            locations=[pyvrp.Location(0, 0) for _ in travel],
            clients=clients,
            depots=[pyvrp.Depot(0)],
            vehicle_types=[
                pyvrp.VehicleType(count, list(vehicle.room[: self._dimensions]), **within(vehicle.shift))
                for count, vehicle in kinds
            ],
            distance_matrices=[travel],
            duration_matrices=[durations],
        )
