"""Pack first and route second: what planning the two together has to beat."""

from collections.abc import Iterator

from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers.packing import fewest_visits, first_fit_decreasing
from dispatchlab.envs.pack_route.solvers.tours import route_packing
from dispatchlab.envs.pack_route.task import Instance, Plan

_TIE_BREAKS = 5


def ffd(instance: Instance) -> Plan | None:
    """`None` where first fit leaves a parcel over."""
    packing = first_fit_decreasing(instance.volumes(), instance.vans, instance.capacity_dl)
    return None if packing is None else route_packing(instance, packing)


def stop_aware_plans(instance: Instance) -> Iterator[Plan]:
    return (route_packing(instance, fewest_visits(instance, seed)) for seed in range(_TIE_BREAKS))


def stop_aware(instance: Instance) -> Plan:
    return min(stop_aware_plans(instance), key=lambda plan: inspect(instance, plan).cost_s)
