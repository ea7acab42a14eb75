"""Fitting parcels into vans, blind to travel times."""

from collections.abc import Callable, Sequence
from random import Random

from ortools.sat.python import cp_model

from dispatchlab.envs.pack_route.solvers.tours import Packing, repeatable_solver
from dispatchlab.envs.pack_route.task import Instance, litres
from dispatchlab.errors import InputError

_WORK_LIMIT = 2.0
_MOST_BOOLEANS = 50_000
_MOST_BOOLEANS_TO_OPTIMISE = 1_000
_GREEDY_TRIES = 30


def first_fit_decreasing(volumes: Sequence[int], vans: int, capacity: int) -> Packing | None:
    return _largest_first(volumes, vans, capacity, choose=min)


def _largest_first(
    volumes: Sequence[int], vans: int, capacity: int, choose: Callable[[list[int]], int]
) -> Packing | None:
    return _fit(sorted(range(len(volumes)), key=lambda item: -volumes[item]), volumes, vans, capacity, choose)


def _fit(
    order: list[int], volumes: Sequence[int], vans: int, capacity: int, choose: Callable[[list[int]], int]
) -> Packing | None:
    room, packing = [capacity] * vans, [0] * len(volumes)
    for item in order:
        with_room = [van for van in range(vans) if room[van] >= volumes[item]]
        if not with_room:
            return None
        packing[item] = choose(with_room)
        room[packing[item]] -= volumes[item]
    return packing


def add_packing(
    model: cp_model.CpModel, volumes: Sequence[int], vans: int, capacity: int
) -> list[list[cp_model.IntVar]]:
    """A Boolean for each parcel and van: every parcel rides once, and no van is overloaded."""
    rides = [[model.new_bool_var("") for _ in range(vans)] for _ in volumes]
    for choices in rides:
        model.add_exactly_one(choices)
    for van in range(vans):
        model.add(
            sum(volume * choices[van] for volume, choices in zip(volumes, rides, strict=True)) <= capacity
        )
    return rides


def read_packing(solver: cp_model.CpSolver, rides: list[list[cp_model.IntVar]]) -> Packing:
    return [next(van for van, ride in enumerate(choices) if solver.value(ride)) for choices in rides]


def any_packing(volumes: Sequence[int], vans: int, capacity: int) -> Packing:
    """Raises `InputError` if there is none, or none that a short search finds."""
    if (packing := first_fit_decreasing(volumes, vans, capacity)) is not None:
        return packing
    fleet = f"{vans} vans of {litres(capacity)} l"
    impossible = InputError(f"the parcels can't be packed into {fleet}, though their total volume fits")
    # A van holds at most n of the parcels that are larger than 1/(n+1) of it.
    if any(sum(volume * (n + 1) > capacity for volume in volumes) > n * vans for n in range(1, 10)):
        raise impossible
    if len(volumes) * vans <= _MOST_BOOLEANS:
        model, solver = cp_model.CpModel(), repeatable_solver(_WORK_LIMIT)
        rides = add_packing(model, volumes, vans, capacity)
        status = solver.solve(model)
        if status == cp_model.OPTIMAL:
            return read_packing(solver, rides)
        if status == cp_model.INFEASIBLE:
            raise impossible
    raise InputError(f"no way to pack the parcels into {fleet} was found; the fit is too tight, so add a van")


def fewest_visits(instance: Instance, seed: int) -> Packing:
    """A packing that splits stops as little as it can. The seed breaks the ties."""
    random, nodes = Random(seed), instance.parcel_nodes()
    totals = list(instance.stop_volumes().values())
    for _ in range(_GREEDY_TRIES):  # a packing of whole stops can't be bettered, and is usually easy to find
        if by_stop := _largest_first(totals, instance.vans, instance.capacity_dl, random.choice):
            return [by_stop[node - 1] for node in nodes]
    fallback = any_packing(instance.volumes(), instance.vans, instance.capacity_dl)
    if len(nodes) * instance.vans > _MOST_BOOLEANS_TO_OPTIMISE:
        return _stop_by_stop(instance, random) or fallback
    model, solver = cp_model.CpModel(), repeatable_solver(_WORK_LIMIT, seed)
    order = random.sample(range(len(nodes)), len(nodes))
    volumes = [instance.parcels[parcel].volume_dl for parcel in order]
    rides = add_packing(model, volumes, instance.vans, instance.capacity_dl)
    visits = [[model.new_bool_var("") for _ in range(instance.vans)] for _ in totals]
    for parcel, choices in zip(order, rides, strict=True):
        for ride, visit in zip(choices, visits[nodes[parcel] - 1], strict=True):
            model.add_implication(ride, visit)
    for total, by_van in zip(totals, visits, strict=True):
        model.add(sum(by_van) >= -(-total // instance.capacity_dl))
    model.minimize(sum(map(sum, visits)))
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return fallback
    return [van for _, van in sorted(zip(order, read_packing(solver, rides), strict=True))]


def _stop_by_stop(instance: Instance, random: Random) -> Packing | None:
    """First fit, with each stop's parcels together, so that few stops are split but where a van fills up."""
    nodes, volumes = instance.parcel_nodes(), instance.volumes()
    turns = random.sample(range(len(instance.stops)), len(instance.stops))
    order = sorted(range(len(nodes)), key=lambda item: (turns[nodes[item] - 1], -volumes[item]))
    return _fit(order, volumes, instance.vans, instance.capacity_dl, choose=min)
