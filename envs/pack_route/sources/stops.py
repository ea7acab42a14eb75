"""Gathering a user's orders into stops, and finding those among the travel times."""

from collections.abc import Sequence
from typing import Any

from dispatchlab.envs.pack_route.schedule import window_text
from dispatchlab.envs.pack_route.sources.cells import name_key, some
from dispatchlab.envs.pack_route.sources.geography import Point
from dispatchlab.envs.pack_route.sources.orders import Order
from dispatchlab.envs.pack_route.sources.travel_times import TravelTimes
from dispatchlab.errors import unknown
from dispatchlab.sheets import Faults

Stops = dict[str, list[Order]]
"""Each stop's orders, by its name."""


def find_depot(
    times: TravelTimes, name: str | None, orders: Sequence[Order], faults: Faults, notes: list[str]
) -> str:
    """Its name in the times. Every order must go to another place that is there."""
    known, served = {name_key(each): each for each in times.names}, {name_key(each.place) for each in orders}
    depot = times.names[0]
    if name is not None:
        if name_key(name) not in known:
            faults.add(f"--depot: {unknown('place', name, times.names)}")
        depot = known.get(name_key(name), depot)
    elif not times.square:
        depot = next((each for key, each in known.items() if key not in served), depot)
        notes.append(f"The depot is taken to be {depot}. --depot names another.")
    stops = [each for each in times.names if each != depot]
    for order in orders:
        if known.get(key := name_key(order.place), depot) == depot:
            problem = "that stop is the depot" if key in known else unknown("stop", order.place, stops)
            faults.add(f"{order.entry.place()}: parcel {order.id!r}: {problem}")
    if idle := [each for each in stops if name_key(each) not in served]:
        notes.append(f"Stops without parcels were left out: {some(idle)}.")
    return depot


def gather(orders: Sequence[Order], known: Sequence[str], apart: set[str]) -> Stops:
    """A place is a stop for each of its windows, and for each order whose id is in `apart`.

    The places in `known` keep their spelling and their order.
    """
    spellings = {name_key(name): name for name in known}
    groups: dict[str, Stops] = {key: {} for key in spellings}
    for order in orders:
        key, window = name_key(order.place), window_text(order.window_s, "-") if order.window_s else ""
        spellings.setdefault(key, order.place)
        groups.setdefault(key, {}).setdefault(order.id if order.id in apart else window, []).append(order)
    return {
        f"{spellings[key]} ({mark})" if mark and len(by_mark) > 1 else spellings[key]: gathered
        for key, by_mark in groups.items()
        for mark, gathered in by_mark.items()
    }


def check_points(stops: Stops) -> None:
    for first, *others in stops.values():
        for order in others:
            if first.point and order.point and first.point != order.point:
                order.entry.faults.add(
                    f"{order.entry.place()}: the stop {order.place!r} has other coordinates than in row "
                    f"{first.entry.line}; with --column stop= each order is a stop of its own"
                )


def instance_fields(stops: Stops, orders: Sequence[Order]) -> dict[str, Any]:
    """All but the vans and the travel times. A stop's service is that of its orders together."""
    stop_of = {order.id: stop for stop, gathered in stops.items() for order in gathered}
    parcels = [
        {
            "id": order.id if order.quantity == 1 else f"{order.id}/{copy}",
            "stop": stop_of[order.id],
            "volume_dl": order.volume_dl,
            "weight_g": order.weight_g,
        }
        for order in orders
        for copy in range(1, order.quantity + 1)
    ]
    windows = [_shared_window(gathered) for gathered in stops.values()]
    service = [sum(order.service_s for order in gathered) for gathered in stops.values()]
    timing = {"windows_s": windows if any(windows) else None, "service_s": service if any(service) else None}
    return {"stops": list(stops), "parcels": parcels, **timing}


def meta_of(stops: Stops, depot: str, depot_point: Point | None) -> dict[str, Any]:
    """What the map and the route sheet show."""
    meta: dict[str, Any] = {"depot": depot}
    points = [point for point in (depot_point, *(orders[0].point for orders in stops.values())) if point]
    if len(points) > len(stops):
        meta["lat"], meta["lng"] = map(list, zip(*points, strict=True))
    for field in ("customer", "address"):
        texts = {
            stop: dict.fromkeys(each.entry.text(field) for each in orders) for stop, orders in stops.items()
        }
        if known := {stop: "; ".join(filter(None, each)) for stop, each in texts.items() if any(each)}:
            meta[field] = known
    return meta


def _shared_window(orders: Sequence[Order]) -> tuple[int, int] | None:
    """They agree to the minute, and the narrowest counts."""
    windows = [order.window_s for order in orders if order.window_s]
    return (max(opens for opens, _ in windows), min(closes for _, closes in windows)) if windows else None
