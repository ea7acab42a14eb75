"""A user's own day, from tables of orders, vans and travel times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import floor
from pathlib import Path
from typing import Any

import numpy as np

from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.sources.cells import DayClock, name_key
from dispatchlab.envs.pack_route.sources.fleet import FLEET_COLUMNS, read_fleet
from dispatchlab.envs.pack_route.sources.geography import check_against_depot, kilometres, parse_depot
from dispatchlab.envs.pack_route.sources.orders import ORDER_COLUMNS, Order, check_ids, read_orders
from dispatchlab.envs.pack_route.sources.stops import (
    Stops,
    check_points,
    find_depot,
    gather,
    instance_fields,
    meta_of,
)
from dispatchlab.envs.pack_route.sources.travel_times import TIME_COLUMNS, TravelTimes, read_times
from dispatchlab.envs.pack_route.task import (
    MAX_LEG_S,
    MAX_STOPS,
    MAX_VANS,
    Instance,
    PackRouteTask,
    Vehicle,
    litres,
)
from dispatchlab.errors import InputError
from dispatchlab.files import validate
from dispatchlab.sheets import Faults, Sheet, parse_overrides, read_sheet

DEFAULT_SPEED_KMH = 25.0
_MAX_LITRES = 10**7


@dataclass(frozen=True)
class DayTables:
    """What a user gives. It needs `fleet` or `vans` with `capacity_l`, and `times` or a depot's point."""

    orders: Path
    fleet: Path | None = None
    vans: int | None = None
    capacity_l: float | None = None
    shift: str | None = None
    """For each van that has none."""
    times: Path | None = None
    time_unit: str | None = None
    depot: str | None = None
    """LAT,LNG, or a name in `times`."""
    speed_kmh: float | None = None
    columns: Sequence[str] = ()
    """Each is FIELD=HEADING. With no heading, the field is not read."""


def read_day(
    task_id: str, tables: DayTables, note: Callable[[str], None], strict: bool = False
) -> PackRouteTask:
    """`note` is told of all that is assumed, rounded or left out, and of each stop that no van can serve.

    With `strict`, a plain day whose parcels don't fit is refused. Otherwise it is planned as far as it goes.
    """
    reading = _Reading(tables, needs_loads=True)
    check_ids(reading.orders)
    task = reading.task(task_id, strict)
    day = Day(task.instance)
    for node, stop in enumerate(task.instance.stops, start=1):
        if obstacle := day.obstacle(node):
            reading.notes.append(f"{stop} can't be served: {obstacle}. The rest of the day will be planned.")
    for text in reading.notes:
        note(text)
    return task


def read_network(tables: DayTables, note: Callable[[str], None]) -> PackRouteTask:
    """All of a user's stops as one day, to draw others from. Its rows need no ids and no loads."""
    reading = _Reading(tables, needs_loads=False)
    reading.orders = [replace(order, id=f"row {order.entry.line}") for order in reading.orders]
    task = reading.task(tables.orders.stem, strict=False)
    for text in reading.notes:
        note(text)
    return task


class _Reading:
    """The tables are read as far as each can be, so that all their errors come at once."""

    def __init__(self, tables: DayTables, needs_loads: bool) -> None:
        self._tables, self._faults, self._clock = tables, Faults(), DayClock()
        self.notes: list[str] = []
        self._ignored = {
            each.partition("=")[0].strip() for each in tables.columns if each.strip().endswith("=")
        }
        pairs = (f"{each}-" if each.strip().endswith("=") else each for each in tables.columns)
        self._overrides = parse_overrides(pairs, ORDER_COLUMNS, FLEET_COLUMNS, TIME_COLUMNS)
        if strangers := self._ignored - ORDER_COLUMNS.keys():
            raise InputError(
                f"--column {min(strangers)}= needs a heading; only a field of the orders may lack one"
            )
        self._depot = parse_depot(tables.depot) if tables.depot else None
        self._fleet: list[Vehicle] = []
        self._times: TravelTimes | None = None
        self.orders: list[Order] = []
        with self._faults.caught():
            self._fleet = self._read_fleet()
        with self._faults.caught():
            if tables.times:
                self._times = read_times(
                    tables.times, tables.time_unit, self._overrides, self._faults, self.notes
                )
        with self._faults.caught():
            self._read_orders(needs_loads)
        if self._depot:
            placed = [(order.entry, order.point) for order in self.orders if order.point]
            check_against_depot(placed, self._depot, self.notes)

    def task(self, task_id: str, strict: bool) -> PackRouteTask:
        times, depot = self._times, "depot"
        if times:
            name = None if self._depot else self._tables.depot
            depot = find_depot(times, name, self.orders, self._faults, self.notes)
        stops = self._stops(strict)
        self._faults.raise_all()
        firsts = [orders[0] for orders in stops.values()]
        if times:
            travel = times.among([depot, *(order.place for order in firsts)], self.notes)
        else:
            travel = self._straight_times(firsts)
        instance = self._instance(instance_fields(stops, self.orders) | {"travel_s": travel}, strict)
        return PackRouteTask(id=task_id, instance=instance, meta=meta_of(stops, depot, self._depot))

    def _read_fleet(self) -> list[Vehicle]:
        tables = self._tables
        if tables.fleet:
            fleet = read_fleet(tables.fleet, self._overrides, self._clock, self._faults, self.notes)
        else:
            fleet = self._like_vans(tables.vans or 1, tables.capacity_l or 0)
        if tables.shift is None:
            return fleet
        try:
            shift = self._clock.span(tables.shift)
        except ValueError as error:
            raise InputError(f"--shift is {tables.shift!r}, which {error}") from error
        return [vehicle.model_copy(update={"shift_s": vehicle.shift_s or shift}) for vehicle in fleet]

    def _like_vans(self, vans: int, capacity_l: float) -> list[Vehicle]:
        if not 0.1 <= capacity_l <= _MAX_LITRES:
            raise InputError(f"--capacity-l must lie between 0.1 and {_MAX_LITRES}, not {capacity_l}")
        if vans > MAX_VANS:
            raise InputError(f"--vans is {vans}, and the limit is {MAX_VANS}")
        capacity_dl = floor(Decimal(str(capacity_l)) * 10)
        if capacity_dl / 10 != capacity_l:
            self.notes.append(f"The capacity was rounded down to {litres(capacity_dl)} l.")
        return [Vehicle(id=f"V{number}", capacity_dl=capacity_dl) for number in range(1, vans + 1)]

    def _read_orders(self, needs_loads: bool) -> None:
        """A load is read only if the vans have a limit on it."""
        path, limits = self._tables.orders, {"volume": "capacity_dl", "weight": "capacity_g"}
        limited = [field for field, key in limits.items() if any(getattr(each, key) for each in self._fleet)]
        unread = self._ignored | (limits.keys() - limited)
        if self._depot is None:  # without the depot's point, those of the orders serve nothing
            unread |= {"latitude", "longitude"}
        columns = {field: column for field, column in ORDER_COLUMNS.items() if field not in unread}
        sheet = read_sheet(path, columns, self._overrides, self._faults)
        place_field = self._place_field(sheet)
        needed = ["id" if needs_loads and "stop" not in sheet.matches else None]
        needed += ["latitude", "longitude"] if self._tables.times is None else []
        lacking = [field for field in needed if field and field not in sheet.matches]
        unlimited = [field for field in limited if field not in sheet.matches]
        if needs_loads and limited and unlimited == limited:
            lacking.append("volume_l" if "volume" in limited else "weight_kg")
        elif needs_loads:
            self.notes += [
                f"The orders have no {field}, so the vans' limit on it is not kept." for field in unlimited
            ]
        for field in lacking:
            self._faults.add(
                f"{path}: has no column for {field}; name one so, or pass --column {field}=HEADING"
            )
        self.orders = read_orders(sheet, place_field, self._clock, self.notes)
        has_map = self._depot and all(order.point for order in self.orders)
        self.notes += sheet.notes(() if has_map else ("latitude", "longitude"))
        for entry in sheet.entries if self._tables.times is None else ():
            for field in ("latitude", "longitude"):
                if field in sheet.matches and not entry.text(field):
                    entry.fault(field, "is missing")

    def _place_field(self, sheet: Sheet) -> str:
        """Without a `stop`, each order is one, unless the times go by customer or by address."""
        if "stop" in sheet.matches:
            return "stop"
        known = set(map(name_key, self._times.names if self._times else ()))
        fields = [field for field in ("id", "customer", "address") if field in sheet.matches] or ["id"]
        return max(
            fields, key=lambda field: sum(name_key(each.text(field)) in known for each in sheet.entries)
        )

    def _stops(self, strict: bool) -> Stops:
        """An order that fits in no van is a stop of its own, so that it holds up no other."""
        rooms = {vehicle.room for vehicle in self._fleet}
        oversize = [
            each for each in self.orders if rooms and not any(room.holds(each.load) for room in rooms)
        ]
        for order in oversize if strict and self._is_plain() else ():
            sizes = f"({litres(order.volume_dl)} l) is larger than a van ({litres(max(rooms).dl)} l)"
            self._faults.add(f"{order.entry.place()}: parcel {order.id!r} {sizes}")
        stops = gather(self.orders, self._times.names if self._times else (), {each.id for each in oversize})
        if self._tables.times is None:
            check_points(stops)
        if len(stops) > MAX_STOPS:
            self._faults.add(
                f"{self._tables.orders}: has {len(stops)} stops, and the limit is {MAX_STOPS}. "
                "Orders share a stop if they have the same `stop` and the same window"
            )
        return stops

    def _is_plain(self) -> bool:
        has_clock = self._tables.shift or any(order.window_s or order.service_s for order in self.orders)
        return self._tables.fleet is None and not has_clock

    def _straight_times(self, firsts: Sequence[Order]) -> list[list[int]]:
        speed = self._tables.speed_kmh or DEFAULT_SPEED_KMH
        points = [point for point in (self._depot, *(order.point for order in firsts)) if point]
        distances = kilometres(points, points)
        seconds = np.ceil(distances * 3600 / speed)
        if seconds.max() > MAX_LEG_S:
            far = int(distances[0].argmax())
            raise InputError(
                f"{firsts[far - 1].entry.place()}: lies {distances[0, far]:.0f} km from the depot, "
                f"and at {speed:g} km/h a leg would take more than a week"
            )
        self.notes.append(
            f"Travel times are estimates: straight lines at {speed:g} km/h. Roads are longer, "
            "so check the speed (--speed-kmh), or give real times (--times)."
        )
        travel: list[list[int]] = seconds.astype(int).tolist()
        return travel

    def _instance(self, fields: dict[str, Any], strict: bool) -> Instance:
        """In the published format where that can hold the day."""
        place = str(self._tables.orders)
        if self._is_plain():
            try:
                return _packable(
                    fields | {"vans": len(self._fleet), "capacity_dl": self._fleet[0].room.dl}, place
                )
            except InputError:
                if strict:
                    raise
        instance = validate(Instance, fields | {"fleet": [each.model_dump() for each in self._fleet]}, place)
        if instance.timed and not all(vehicle.shift_s for vehicle in self._fleet):
            self.notes.append("A van with no shift may leave from 00:00 on. --shift gives it one.")
        return instance


def _packable(fields: dict[str, Any], place: str) -> Instance:
    instance = validate(Instance, fields, place)
    try:
        any_packing(instance.volumes(), instance.vans, instance.capacity_dl)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    return instance
