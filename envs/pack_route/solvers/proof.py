"""Proofs and bounds: the whole problem in CP-SAT."""

from dataclasses import dataclass
from itertools import pairwise, permutations
from math import ceil
from os import cpu_count
from threading import Event, Thread
from time import monotonic

from ortools.sat.python import cp_model

from dispatchlab.envs.pack_route.rules import fewest_vans, inspect, simple_bound
from dispatchlab.envs.pack_route.schedule import Timing
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.packing import add_packing, read_packing
from dispatchlab.envs.pack_route.solvers.tours import follow, to_plan
from dispatchlab.envs.pack_route.task import Instance, Plan, Vehicle
from dispatchlab.errors import InputError

PATIENCE_S = 30.0
TIME_LIMIT_S = 180.0
MOST_ARCS = 100_000
_FEWEST_WORKERS = 4
"""With fewer, CP-SAT leaves out the searches that raise the bound."""


@dataclass(frozen=True)
class Proof:
    plan: Plan
    cost_s: int
    lower_bound_s: int
    found_after_s: float

    @property
    def proven(self) -> bool:
        return self.lower_bound_s >= self.cost_s


def check_size(instance: Instance) -> None:
    if instance.news:
        raise InputError("a day with news has no one plan to prove")
    if (arcs := instance.vans * len(instance.travel_s) ** 2) > MOST_ARCS:
        raise InputError(f"too large to prove: vans x (stops + 1)^2 is {arcs}, and the limit is {MOST_ARCS}")


def prove(instance: Instance, start: Plan | None, time_limit: float | None = None) -> Proof:
    """Improve on `start`, and bound the optimum. It stops after `PATIENCE_S` without a better plan."""
    model = _Model(instance)
    if start is not None and not inspect(instance, start).valid:
        start = None
    if start is not None:
        model.hint(start)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = time_limit or TIME_LIMIT_S
    solver.parameters.num_workers = max(_FEWEST_WORKERS, cpu_count() or 1)
    patience = _Patience(solver)
    found = patience.solve(model.model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    plans = [plan for plan in (start, model.plan(solver) if found else None) if plan is not None]
    if not plans:
        raise InputError("CP-SAT found no plan that serves every stop within its time")
    plan = min(plans, key=lambda plan: inspect(instance, plan).cost_s)
    bound = max(simple_bound(instance), ceil(solver.best_objective_bound - 1e-6) if found else 0)
    return Proof(plan, inspect(instance, plan).cost_s, bound, patience.last_gain - patience.began)


class _Model:
    """A Boolean for each parcel and van, and for each van a circuit whose nodes are optional."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.model = model = cp_model.CpModel()
        self._rides = add_packing(model, instance.volumes(), instance.vans, instance.capacity_dl)
        nodes, parcel_nodes = range(len(instance.travel_s)), instance.parcel_nodes()
        self._arcs = []
        for van, vehicle in enumerate(instance.vehicles()):
            arcs = {
                pair: model.new_bool_var("") for pair in (*permutations(nodes, 2), *((n, n) for n in nodes))
            }
            model.add_circuit([(a, b, used) for (a, b), used in arcs.items()])
            for node in nodes[1:]:
                # A node's own loop skips it, which a van does just when it drops nothing there.
                drops = [
                    rides[van] for rides, at in zip(self._rides, parcel_nodes, strict=True) if at == node
                ]
                model.add_max_equality(1 - arcs[node, node], drops)
                model.add_implication(arcs[0, 0], arcs[node, node])
            self._arcs.append(arcs)
            if instance.fleet:
                self._limit_load(van, vehicle)
            if instance.timed:
                self._keep_time(arcs, vehicle)
        # Both are implied, but the bound rises far sooner with them.
        model.add(sum(arcs[0, 0] for arcs in self._arcs) <= instance.vans - fewest_vans(instance))
        travel = instance.travel_s
        cost = sum(travel[a][b] * used for arcs in self._arcs for (a, b), used in arcs.items() if a != b)
        model.add(cost >= simple_bound(instance))
        model.minimize(cost)

    def _limit_load(self, van: int, vehicle: Vehicle) -> None:
        loads = [parcel.load for parcel in self._instance.parcels]
        for room, amounts in zip(vehicle.room, zip(*loads, strict=True), strict=True):
            carried = (amount * rides[van] for amount, rides in zip(amounts, self._rides, strict=True))
            self.model.add(sum(carried) <= room)

    def _keep_time(self, arcs: dict[tuple[int, int], cp_model.IntVar], vehicle: Vehicle) -> None:
        timing, (begins, ends) = Timing(self._instance), vehicle.shift
        starts = [self.model.new_int_var(opens, closes, "") for opens, closes in timing.windows]
        for (a, b), used in arcs.items():
            if a != b:
                arrival = (starts[a] if a else begins) + timing.service[a] + timing.travel[a][b]
                self.model.add(arrival <= (starts[b] if b else ends)).only_enforce_if(used)

    def hint(self, plan: Plan) -> None:
        for van, drops in enumerate(Day(self._instance).draft(plan)):
            tour, carried = [drop.node for drop in drops], {each for drop in drops for each in drop.parcels}
            driven = set(pairwise((0, *tour, 0)))
            for (a, b), used in self._arcs[van].items():
                self.model.add_hint(used, (a, b) in driven or (a == b != 0 and a not in tour))
            for parcel, rides in enumerate(self._rides):
                self.model.add_hint(rides[van], parcel in carried)

    def plan(self, solver: cp_model.CpSolver) -> Plan:
        tours = [follow({a: b for (a, b), used in arcs.items() if solver.value(used)}) for arcs in self._arcs]
        return to_plan(self._instance, read_packing(solver, self._rides), tours)


class _Patience(cp_model.CpSolverSolutionCallback):
    def __init__(self, solver: cp_model.CpSolver) -> None:
        super().__init__()
        self._solver = solver
        self._done = Event()
        self.began = self.last_gain = monotonic()

    def on_solution_callback(self) -> None:
        self.last_gain = monotonic()

    def solve(self, model: cp_model.CpModel) -> cp_model.CpSolverStatus:
        Thread(target=self._watch, daemon=True).start()
        try:
            return self._solver.solve(model, self)
        finally:
            self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(0.25):
            if monotonic() - self.last_gain > PATIENCE_S:
                self._solver.stop_search()
