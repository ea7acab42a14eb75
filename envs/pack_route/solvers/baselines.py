"""Pack first and route second: what planning the two together has to beat."""

from collections.abc import Iterator
from contextlib import suppress

from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers.packing import fewest_visits, first_fit_decreasing
from dispatchlab.envs.pack_route.solvers.tours import Packing, route_packing, stops_by_van, tour_bound
from dispatchlab.envs.pack_route.task import Instance, Plan
from dispatchlab.errors import InputError

_TIE_BREAKS = 5


def ffd(instance: Instance) -> Plan | None:
    """`None` where first fit leaves a parcel over."""
    packing = first_fit_decreasing(instance.volumes(), instance.vans, instance.capacity_dl)
    return None if packing is None else route_packing(instance, packing)


def stop_aware_plans(instance: Instance) -> Iterator[Plan]:
    return (route_packing(instance, fewest_visits(instance, seed)) for seed in range(_TIE_BREAKS))


def stop_aware(instance: Instance) -> Plan:
    return min(stop_aware_plans(instance), key=lambda plan: inspect(instance, plan).cost_s)


def plans_that_may_beat(instance: Instance, cost_s: float) -> Iterator[Plan]:
    """The plans of both baselines, but for those that a bound shows to cost this much or more."""
    tried = set()
    for packing in _packings(instance):
        loads = tuple(map(tuple, stops_by_van(instance, packing)))
        # Which van has which stops matters only where vans differ.
        key = loads if instance.fleet else tuple(sorted(filter(None, loads)))
        if key not in tried and sum(tour_bound(instance, nodes) for nodes in loads) < cost_s:
            tried.add(key)
            yield route_packing(instance, packing)


def _packings(instance: Instance) -> Iterator[Packing]:
    if first_fit := first_fit_decreasing(instance.volumes(), instance.vans, instance.capacity_dl):
        yield first_fit
    with suppress(InputError):
        yield from (fewest_visits(instance, seed) for seed in range(_TIE_BREAKS))
