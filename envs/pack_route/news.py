"""How news divides a day: what is planned in the morning, what stands of it, and what is left to mend.

Parcels are loaded at the depot, so a van that has left keeps its route. Once back, it may go out again.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from dispatchlab.envs.pack_route.rules import Trip, inspect
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.search import search
from dispatchlab.envs.pack_route.task import MAX_LEG_S, Instance, News, Plan, Van


class Wave(NamedTuple):
    """Trips that were planned together, with the part of the day that they were to serve."""

    instance: Instance
    plan: Plan


def news_of(day: Instance) -> News:
    return day.news or News(at_s=MAX_LEG_S)


@lru_cache(maxsize=256)
def morning_of(day: Instance) -> Instance:
    """The day as it is known before the news."""
    known = day.with_only({each.id for each in day.parcels if each.stop not in news_of(day).new_stops})
    return _servable(known) or known


def interrupt(day: Instance, plan: Plan) -> tuple[list[Wave], Instance | None]:
    """What is driven of a valid plan for the morning, and the day that is then left, if anything is."""
    news, driven, back_s = news_of(day), [], {}
    for trip in inspect(morning_of(day), plan).trips:
        if stops := _stops_made(day, trip):
            parcels = tuple(parcel.id for stop in stops for parcel in trip.drops[stop])
            driven.append(Van.model_validate({"van": trip.name, "route": stops, "parcels": parcels}))
            back_s[trip.name] = trip.schedule.back_s
    delivered = {parcel for van in driven for parcel in van.parcels or ()}
    waves = [Wave(day.with_only(delivered), tuple(driven))] if driven else []
    fleet = []
    for vehicle in day.vehicles():
        begins, ends = (
            max(vehicle.shift[0], news.at_s, back_s.get(vehicle.id, 0)),
            min(vehicle.shift[1], MAX_LEG_S),
        )
        if vehicle.id != news.van_out and begins < ends:
            fleet.append(vehicle.model_copy(update={"shift_s": (begins, ends)}))
    left = {parcel.id for parcel in day.parcels} - delivered
    return waves, _servable(day.with_only(left).with_fleet(fleet)) if left and fleet else None


def by_courier(day: Instance, parts: Sequence[Instance]) -> list[str]:
    """The stops with a parcel that is in none of the parts."""
    carried = {parcel.id for part in parts for parcel in part.parcels}
    return list(dict.fromkeys(parcel.stop for parcel in day.parcels if parcel.id not in carried))


def total_cost(day: Instance, waves: Sequence[Wave]) -> int:
    """A stop that no van can serve after the news costs a courier's round trip."""
    nodes = [day.stops.index(stop) + 1 for stop in by_courier(day, [wave.instance for wave in waves])]
    hired = sum(day.travel_s[0][node] + day.travel_s[node][0] for node in nodes)
    return hired + sum(inspect(*wave).cost_s for wave in waves)


def reference_waves(day: Instance, time_limit: float | None = None) -> list[Wave]:
    """The reference's day. It knows no more of the news beforehand than any other policy."""
    waves, rest = interrupt(day, reference.solve(morning_of(day), time_limit))
    return [*waves, Wave(rest, reference.solve(rest, time_limit))] if rest else waves


def _stops_made(day: Instance, trip: Trip) -> list[str]:
    news, stops = news_of(day), list(trip.drops)
    if trip.schedule.leaves_s >= news.at_s:
        return []
    if trip.name != news.van_out:
        return stops
    calls = enumerate(trip.schedule.calls, start=1)
    home_in_time = (
        count
        for count, call in calls
        if call.departure_s + day.travel_s[day.stops.index(stops[count - 1]) + 1][0] <= news.at_s
    )
    return stops[: max(home_in_time, default=0)]


@lru_cache(maxsize=1024)
def _servable(instance: Instance) -> Instance | None:
    """Without the stops that a search has to skip, so that a policy is never asked for what can't be done."""
    day = Day(instance)
    if not day.skipped(cheapest_insertion(day)):
        return instance
    served = inspect(instance, search(instance)).riders
    return instance.with_only(served) if served else None
