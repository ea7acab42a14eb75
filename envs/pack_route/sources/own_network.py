"""Any number of days on a user's own stops, with the user's fleet, to train on."""

from math import ceil
from random import Random

from dispatchlab.envs.formats import Split
from dispatchlab.envs.pack_route.generator import numbered
from dispatchlab.envs.pack_route.rules import floor_cost, inspect
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.sources.synthetic import synthetic_volume
from dispatchlab.envs.pack_route.task import MAX_AMOUNT, Instance, Load, PackRouteTask, Parcel, Reference
from dispatchlab.errors import InputError

DEFAULT_STOPS = 20
_JITTER = (0.75, 1.25)
_FILL = (0.5, 0.85)
_MOST_DRAWS = 20


def draw_day(network: PackRouteTask, most_stops: int, split: Split, index: int, seed: int) -> PackRouteTask:
    """A pure function of its arguments, with an answer key.

    A stop keeps its place, window and service time. One that the reference can't fit in is left out.
    """
    task_id = f"{network.id}-{split}-s{seed}-{index}"
    random, whole = Random(task_id), network.instance
    most = min(most_stops, len(whole.stops))
    for _ in range(_MOST_DRAWS):
        stops = set(random.sample(whole.stops, random.randint(ceil(most / 2), most)))
        day = _with_loads(
            whole.with_only({each.id for each in whole.parcels if each.stop in stops}), whole, random
        )
        try:
            plan = reference.solve(day)
        except InputError:  # a plain day whose parcels can't be packed
            continue
        if served := inspect(day, plan).riders:
            day = day.with_only(served)
            cost = inspect(day, plan).cost_s
            key = Reference(optimum_s=cost, floor_s=floor_cost(day), plans={"optimum": plan})
            return PackRouteTask(id=task_id, instance=day, reference=key, meta=_meta(network, day))
    raise InputError(f"{network.id}: in {_MOST_DRAWS} draws, the fleet could serve none of the stops")


def _with_loads(day: Instance, whole: Instance, random: Random) -> Instance:
    """Each stop gets what some stop of the table has, give or take a quarter; or else made-up loads."""
    known = [[parcel.load for parcel in parcels] for parcels in whole.parcels_by_stop().values()]
    if any(any(load) for loads in known for load in loads):
        drawn = [
            [_scaled(load, random.uniform(*_JITTER)) for load in random.choice(known)] for _ in day.stops
        ]
    else:
        drawn = [[load] for load in _made_up_loads(day, random)]
    _, names = numbered([[0] * len(loads) for loads in drawn])
    loads = [(stop, load) for stop, each in zip(day.stops, drawn, strict=True) for load in each]
    parcels = (
        Parcel(id=name.id, stop=stop, volume_dl=min(load.dl, day.capacity_dl), weight_g=load.g or None)
        for name, (stop, load) in zip(names, loads, strict=True)
    )
    return day.model_copy(update={"parcels": tuple(parcels)})


def _scaled(load: Load, factor: float) -> Load:
    return Load(*(min(MAX_AMOUNT, ceil(amount * factor)) for amount in load))


def _made_up_loads(day: Instance, random: Random) -> list[Load]:
    """They fill most of the fleet, by volume and by weight, as far as each fits in the smallest van."""
    fleet, amounts = day.vehicles(), []
    for limits in ([each.capacity_dl or 0 for each in fleet], [each.capacity_g or 0 for each in fleet]):
        sizes, total = [synthetic_volume(random) for _ in day.stops], sum(limits) * random.uniform(*_FILL)
        amounts.append([min(min(limits), ceil(total * size / sum(sizes))) for size in sizes])
    return list(map(Load, *amounts))


def _meta(network: PackRouteTask, day: Instance) -> dict[str, object]:
    """Without customers and addresses, which training has no need of."""
    meta, nodes = network.meta or {}, [0, *(network.instance.stops.index(stop) + 1 for stop in day.stops)]
    places: dict[str, object] = {
        key: [meta[key][node] for node in nodes] for key in ("lat", "lng") if key in meta
    }
    return {"depot": meta.get("depot"), **places}
