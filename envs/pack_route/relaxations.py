"""A day as it looks to a planner who ignores one of its rules. A day that lacks the rule stays as it is."""

from collections.abc import Callable, Mapping

from dispatchlab.envs.pack_route.task import Instance


def _with_vans(instance: Instance, **changes: int | None) -> Instance:
    if not instance.fleet:
        return instance
    return instance.with_fleet([vehicle.model_copy(update=changes) for vehicle in instance.fleet])


def _with_the_largest_vans(instance: Instance) -> Instance:
    fleet = instance.fleet or ()
    volumes, weights = [each.capacity_dl for each in fleet], [each.capacity_g for each in fleet]
    return _with_vans(instance, capacity_dl=_largest(volumes), capacity_g=_largest(weights))


def _largest(limits: list[int | None]) -> int | None:
    return None if None in limits else max(filter(None, limits), default=None)


def _without_service(instance: Instance) -> Instance:
    return instance.model_copy(update={"service_s": None}) if instance.timed else instance


RELAXATIONS: Mapping[str, Callable[[Instance], Instance]] = {
    "windows": lambda instance: instance.model_copy(update={"windows_s": None}),
    "service_times": _without_service,
    "weights": lambda instance: _with_vans(instance, capacity_g=None),
    "van_sizes": _with_the_largest_vans,
    "shifts": lambda instance: _with_vans(instance, shift_s=None),
}
