"""A rule of thumb for two vans that a small model can learn, where it can't learn the reference's search.

The first van takes stops, largest first, until the rest fits in the second. It splits a stop that is too
much. Each van always drives to its nearest stop. A scratch line adds up the first van's load, in percent.
"""

from dispatchlab.envs.pack_route.plans import parse_plan, plan_to_json
from dispatchlab.envs.pack_route.prompts import largest_stops_first, percent
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.task import Instance, Parcel, Van
from dispatchlab.envs.replies import to_json

_FULL = 100


def largest_first(instance: Instance) -> str | None:
    """`None` where the rule finds no valid plan, or its notes are too long for a scratch line."""
    need = percent(instance, instance.volume_dl) - _FULL
    if not instance.plain or instance.vans != 2 or need <= 0:
        return None
    load, notes = 0, []

    def takes(name: str, volume_dl: int) -> bool:
        nonlocal load
        share = percent(instance, volume_dl)
        fits = load + share <= _FULL
        verdict = "over" if not fits else "done" if load + share > need else "more"
        notes.append(f"{name} {share} {load + share} {verdict}")
        load += share * fits
        return fits

    stops = largest_stops_first(instance)
    first: list[Parcel] = []
    for stop, parcels in stops:
        if load <= need and takes(stop, sum(each.volume_dl for each in parcels)):
            first += parcels
        elif len(parcels) > 1:
            first += [each for each in parcels if load <= need and takes(each.id, each.volume_dl)]
    second = [each for _, parcels in stops for each in parcels if each not in first]
    rest = " ".join(dict.fromkeys(each.stop for each in second))
    plan = (_van(instance, first, second), _van(instance, second, first))
    reply = f"need {need}: {', '.join(notes)}; rest {rest}\n{to_json(plan_to_json(plan))}"
    return reply if inspect(instance, plan).valid and parse_plan(reply)[1].concise else None


def _van(instance: Instance, cargo: list[Parcel], elsewhere: list[Parcel]) -> Van:
    """Unlike `tours.to_plan`, it lists parcels in the order of the notes, which a model then copies."""
    shared = {each.stop for each in elsewhere}
    left, tour = sorted({instance.stops.index(each.stop) + 1 for each in cargo}), [0]
    while left:
        tour.append(min(left, key=instance.travel_s[tour[-1]].__getitem__))
        left.remove(tour[-1])
    return Van(
        route=tuple(instance.stops[node - 1] for node in tour[1:]),
        parcels=tuple(each.id for each in cargo if each.stop in shared),
    )
