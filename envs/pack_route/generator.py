"""Tasks on which packing first and routing second clearly loses, in the published format."""

from collections.abc import Callable, Sequence
from math import ceil
from random import Random
from statistics import fmean

from dispatchlab.envs.pack_route.rules import floor_cost, grade_cost, inspect, simple_bound
from dispatchlab.envs.pack_route.solvers import baselines
from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.solvers.search import search
from dispatchlab.envs.pack_route.sources.synthetic import DeliveryRoute
from dispatchlab.envs.pack_route.task import TIERS, Instance, PackRouteTask, Parcel, Plan, Reference
from dispatchlab.errors import InputError

MAX_BASELINE_GRADE = 0.9
_FILL_PERCENT = (85, 95)
_MOST_DRAWS = 1_000


def make_task(
    tier: str, route_for: Callable[[int], DeliveryRoute], random: Random, serial: int
) -> PackRouteTask:
    """`route_for` gives a route with at least that many stops. `serial` keeps one route's ids apart."""
    # The size is drawn once. Small tasks pass the filter less often, and would otherwise be rare.
    stops, vans = random.choice(TIERS[tier])
    for _ in range(_MOST_DRAWS):
        route = route_for(stops)
        nodes = [0, *sorted(random.sample(range(1, len(route.travel_s)), stops))]
        fill = random.randint(*_FILL_PERCENT) / 100
        instance = _cut(route, nodes, vans, fill)
        if (key := _answer_key(instance)) is not None:
            meta = route.meta | {"stops": stops, "vans": vans, "tightness": fill}
            if route.lat_lng:
                meta |= {
                    "lat": [route.lat_lng[n][0] for n in nodes],
                    "lng": [route.lat_lng[n][1] for n in nodes],
                }
            task_id = f"{route.token}-spread-n{stops}-k{vans}-t{fill}-s{serial}"
            return PackRouteTask(id=task_id, instance=instance, reference=key, meta=meta)
    raise InputError(f"route {route.token}: in {_MOST_DRAWS} draws, packing first was always nearly optimal")


def numbered(parcels_dl: Sequence[Sequence[int]]) -> tuple[tuple[str, ...], tuple[Parcel, ...]]:
    """Stops with these parcels, under the published names."""
    stops = tuple(f"S{number:02}" for number in range(1, len(parcels_dl) + 1))
    drops = [(stop, volume) for stop, volumes in zip(stops, parcels_dl, strict=True) for volume in volumes]
    digits = 2 if len(drops) < 100 else 3
    return stops, tuple(
        Parcel(id=f"P{number:0{digits}}", stop=stop, volume_dl=volume)
        for number, (stop, volume) in enumerate(drops, start=1)
    )


def _cut(route: DeliveryRoute, nodes: list[int], vans: int, fill: float) -> Instance:
    stops, parcels = numbered([route.parcels_dl[node - 1] for node in nodes[1:]])
    return Instance(
        stops=stops,
        parcels=parcels,
        vans=vans,
        capacity_dl=_capacity([parcel.volume_dl for parcel in parcels], vans, fill),
        travel_s=tuple(tuple(route.travel_s[a][b] for b in nodes) for a in nodes),
    )


def _capacity(volumes: list[int], vans: int, fill: float) -> int:
    capacity = max(ceil(sum(volumes) / (vans * fill)), *volumes)
    while True:
        try:
            any_packing(volumes, vans, capacity)
        except InputError:
            capacity = ceil(capacity * 1.02)
        else:
            return capacity


def _answer_key(instance: Instance) -> Reference | None:
    """`None` as soon as a baseline comes too near, so a kept task's reference is cheaper than all of them."""

    def cost(plan: Plan) -> int:
        return inspect(instance, plan).cost_s

    def too_near(plan: Plan) -> bool:
        return grade_cost(cost(plan), cost(optimum), floor_cost(instance)) > MAX_BASELINE_GRADE

    optimum, stop_aware = search(instance), []
    for plan in baselines.stop_aware_plans(instance):
        if too_near(plan):
            return None
        stop_aware.append(plan)
    ffd, best = baselines.ffd(instance), min(stop_aware, key=cost)
    if ffd is not None and too_near(ffd):
        return None
    return Reference.model_validate(
        {
            "optimum_s": cost(optimum),
            "optimality": "best_found",
            "lower_bound_s": simple_bound(instance),
            "floor_s": floor_cost(instance),
            "ffd_s": None if ffd is None else cost(ffd),
            "stop_aware_best_s": cost(best),
            "stop_aware_mean_s": round(fmean(map(cost, stop_aware)), 1),
            "plans": {"optimum": optimum, "ffd": ffd, "stop_aware_best": best},
        }
    )
