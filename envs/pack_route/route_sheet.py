"""A plan as a table for drivers, with a row a stop. It can be read back, to grade a plan that was edited."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dispatchlab.envs.pack_route.itinerary import Itinerary
from dispatchlab.envs.pack_route.rules import unchecked_warning
from dispatchlab.envs.pack_route.schedule import clock, window_text
from dispatchlab.envs.pack_route.task import Load, PackRouteTask, Parcel
from dispatchlab.errors import InputError
from dispatchlab.sheets import Column, Faults, read_sheet
from dispatchlab.tables import write_sheet

_ALWAYS = ("van", "stop", "arrival", "start", "departure", "address")
_COLUMNS = (
    *("day", "van", "call", "stop", "arrival", "start", "departure", "window", "customer", "address"),
    *("orders", "volume_l", "weight_kg", "leave_depot", "back_at_depot", "note"),
)
"""Those that no row fills are left out, but for `_ALWAYS`."""
_BETWEEN_ORDERS = " | "

Row = dict[str, object]


def write_route_sheet(path: Path, itineraries: Sequence[Itinerary]) -> None:
    rows = [
        row | {"day": each.task.id} if len(itineraries) > 1 else row
        for each in itineraries
        for row in _rows(each)
    ]
    header = [name for name in _COLUMNS if name in _ALWAYS or any(row.get(name) for row in rows)]
    write_sheet(path, header, ([row.get(name) for name in header] for row in rows))


def read_route_sheet(path: Path, tasks: Sequence[PackRouteTask]) -> Iterator[tuple[str, Any]]:
    """The vans and the order of the rows make the plan. The times are worked out afresh."""
    if any(task.instance.news for task in tasks):
        raise InputError(f"{path}: a sheet doesn't hold the plan from before the news; grade a .jsonl file")
    faults = Faults()
    sheet = read_sheet(path, {name: Column() for name in ("day", "van", "stop", "orders")}, {}, faults)
    needed = ["van", "stop", *(["day"] if len(tasks) > 1 else [])]
    if missing := [name for name in needed if name not in sheet.matches]:
        raise InputError(f"{path}: has no column {missing[0]}")
    faults.raise_all()
    days: dict[str, dict[str, list[tuple[str, str]]]] = {}
    for entry in sheet.entries:
        day, van, stop, orders = (_unguarded(entry.text(name)) for name in ("day", "van", "stop", "orders"))
        vans = days.setdefault(day or tasks[0].id, {})
        if van:
            vans.setdefault(van, []).append((stop, orders))
    for day, vans in days.items():
        yield str(path), {"id": day, "vans": [_entry(van, vans) for van in vans]}


def _entry(van: str, vans: dict[str, list[tuple[str, str]]]) -> dict[str, Any]:
    shared = {stop for other, calls in vans.items() if other != van for stop, _ in calls}
    parcels = [each for stop, orders in vans[van] if stop in shared for each in orders.split(_BETWEEN_ORDERS)]
    return {"van": van, "route": [stop for stop, _ in vans[van]], "parcels": parcels}


def _unguarded(text: str) -> str:
    """Without the apostrophe that kept it from being a formula."""
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text


def _rows(itinerary: Itinerary) -> Iterator[Row]:
    for error in itinerary.errors:
        yield {"note": f"INVALID PLAN: {error}"}
    if warning := unchecked_warning(itinerary.task.instance):
        yield {"note": warning}
    for trip in itinerary.trips:
        calls = zip(trip.drops.items(), trip.schedule.calls, strict=True)
        for number, ((stop, parcels), call) in enumerate(calls, start=1):
            row = _stop(itinerary.task, stop, parcels) | {"van": trip.name, "call": number}
            row |= {"arrival": clock(call.arrival_s), "start": clock(call.start_s)}
            row["departure"] = clock(call.departure_s)
            if number == 1:
                row["leave_depot"] = clock(trip.schedule.leaves_s)
            if number == len(trip.drops):
                row["back_at_depot"] = clock(trip.schedule.back_s)
            yield row
    by_stop = itinerary.task.instance.parcels_by_stop()
    for stop, cause in itinerary.unserved.items():
        yield _stop(itinerary.task, stop, by_stop[stop]) | {"note": f"NOT SERVED: {cause}"}


def _stop(task: PackRouteTask, stop: str, parcels: Sequence[Parcel]) -> Row:
    instance, number = task.instance, task.instance.stops.index(stop)
    load, ids = Load.of(parcel.load for parcel in parcels), (parcel.id for parcel in parcels)
    row: Row = {"stop": stop, "orders": _BETWEEN_ORDERS.join(ids)}
    row |= {"volume_l": load.dl / 10, "weight_kg": load.g / 1000}
    if window := instance.windows_s and instance.windows_s[number]:
        row["window"] = window_text(window)
    for key in ("customer", "address"):
        if isinstance(known := (task.meta or {}).get(key), dict) and stop in known:
            row[key] = str(known[stop])
    return row
