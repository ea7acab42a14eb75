"""A user's own day, from tables of orders, vans and travel times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import floor
from pathlib import Path
from typing import Any

import numpy as np

from dispatchlab.envs.pack_route.schedule import clock
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.sources.cells import DAY_S, DayClock, name_key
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
    Load,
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
    reading = _Reading(tables, is_day=True)
    if strict and reading.faults.messages:
        reading = _without_further_columns(tables, reading)
    check_ids(reading.orders)
    task = reading.task(task_id, strict)
    day = Day(task.instance)
    for node, stop in enumerate(task.instance.stops, start=1):
        if obstacle := day.obstacle(node):
            hint = _clock_hint(day, node)
            reading.notes.append(
                f"{stop} can't be served: {obstacle}.{hint} The rest of the day will be planned."
            )
    for text in reading.notes:
        note(text)
    return task


def _without_further_columns(tables: DayTables, failed: "_Reading") -> "_Reading":
    """A table of parcels for like vans needs three columns, and is never refused for what another holds."""
    if tables != DayTables(tables.orders, vans=tables.vans, capacity_l=tables.capacity_l, times=tables.times):
        return failed
    further = ORDER_COLUMNS.keys() - {"id", "stop", "volume"}
    for unread in (further - {"quantity"}, further):
        columns = ["volume_l=volume_l", *(f"{field}=" for field in unread)]
        reading = _Reading(replace(tables, columns=columns), is_day=True)
        if not reading.faults.messages:
            cause = failed.faults.messages[0]
            reading.notes.append(f"Further columns were LEFT OUT, with any rule in them, because of {cause}")
            return reading
    return failed


def _clock_hint(day: Day, node: int) -> str:
    """For a window that closes before any shift begins, and so may mean the afternoon or the next night."""
    closes, shifts = day.timing.windows[node][1], [vehicle.shift for vehicle in day.vehicles]
    if closes >= min(begins for begins, _ in shifts):
        return ""
    meant = [
        f"{clock(later)} for {name}"
        for later, name in ((closes + DAY_S // 2, "the afternoon"), (closes + DAY_S, "the next day"))
        if any(begins < later <= ends for begins, ends in shifts)
    ]
    return f" If {clock(closes)} is meant to be later, write {' or '.join(meant)}." if meant else ""


def read_network(tables: DayTables, note: Callable[[str], None]) -> PackRouteTask:
    """All of a user's stops as one day, to draw others from. Its rows need no ids and no loads."""
    reading = _Reading(tables, is_day=False)
    reading.orders = [replace(order, id=f"row {order.entry.line}") for order in reading.orders]
    task = reading.task(tables.orders.stem, strict=False)
    if len(task.instance.stops) < len(reading.orders):
        reading.notes.append(
            "Rows with the same stop and window are taken as one day's delivery, so their loads and service "
            "times add up. If they are of several days, keep one row for each stop."
        )
    for text in reading.notes:
        note(text)
    return task


class _Reading:
    """The tables are read as far as each can be, so that all their errors come at once."""

    def __init__(self, tables: DayTables, is_day: bool) -> None:
        """The rows of a day need ids and loads, and those of a network don't."""
        self._tables, self.faults, self._clock = tables, Faults(), DayClock()
        self._is_day = is_day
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
        with self.faults.caught():
            self._fleet = self._read_fleet()
        with self.faults.caught():
            if tables.times:
                self._times = read_times(
                    tables.times, tables.time_unit, self._overrides, self.faults, self.notes
                )
        with self.faults.caught():
            self._read_orders()
        if self._depot:
            placed = [(order.entry, order.point) for order in self.orders if order.point]
            check_against_depot(placed, self._depot, self.notes)

    def task(self, task_id: str, strict: bool) -> PackRouteTask:
        times, depot = self._times, "depot"
        if times:
            name = None if self._depot else self._tables.depot
            depot = find_depot(times, name, self.orders, self.faults, self.notes)
        stops = self._stops(strict)
        self.faults.raise_all()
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
            fleet = read_fleet(tables.fleet, self._overrides, self._clock, self.faults, self.notes)
        else:
            fleet = self._like_vans(tables.vans or 1, tables.capacity_l or 0)
        if tables.shift is None:
            return fleet
        try:
            shift = self._clock.span(tables.shift)
        except ValueError as error:
            raise InputError(f"--shift is {tables.shift!r}, which {error}") from error
        if all(vehicle.shift_s for vehicle in fleet):
            self.notes.append("--shift was not used, since every van has its own.")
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

    def _read_orders(self) -> None:
        """A load is read only if the vans have a limit on it."""
        path, limits = self._tables.orders, {"volume": "capacity_dl", "weight": "capacity_g"}
        limited = [field for field, key in limits.items() if any(getattr(each, key) for each in self._fleet)]
        unread = self._ignored | (limits.keys() - limited)
        if self._depot is None:  # without the depot's point, those of the orders serve nothing
            unread |= {"latitude", "longitude"}
        columns = {field: column for field, column in ORDER_COLUMNS.items() if field not in unread}
        sheet = read_sheet(path, columns, self._overrides, self.faults)
        place_field = self._place_field(sheet)
        needed = ["id" if self._is_day and "stop" not in sheet.matches else None]
        needed += ["latitude", "longitude"] if self._tables.times is None else []
        lacking = [field for field in needed if field and field not in sheet.matches]
        unlimited = [field for field in limited if field not in sheet.matches]
        if self._is_day and limited and unlimited == limited:
            lacking.append("volume_l" if "volume" in limited else "weight_kg")
        elif self._is_day:
            self.notes += [
                f"The orders have no {field}, so the vans' limit on it is not kept." for field in unlimited
            ]
        if self._fleet and not limited:
            self.notes.append("No limit on volume or weight was found, so a van may carry ANY LOAD.")
        elif self._tables.fleet and self._fleet:
            self.notes += [
                f"No limit on {field} was found in {self._tables.fleet}, so none is kept. "
                f"--column max_{field}=HEADING names one."
                for field in limits
                if field not in limited and sheet.has_heading_for(field, ORDER_COLUMNS[field])
            ]
        for field in lacking:
            self.faults.add(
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
        """An order that fits in no van is a stop of its own, so that it holds up no other.

        So is each order of a stop that is too much for the whole fleet, since a stop is served whole or not.
        """
        rooms = {vehicle.room for vehicle in self._fleet}
        oversize = [
            each for each in self.orders if rooms and not any(room.holds(each.load) for room in rooms)
        ]
        for order in oversize if strict and self._is_plain() else ():
            sizes = f"({litres(order.volume_dl)} l) is larger than a van ({litres(max(rooms).dl)} l)"
            self.faults.add(f"{order.entry.place()}: parcel {order.id!r} {sizes}")
        known, apart = self._times.names if self._times else (), {each.id for each in oversize}
        fleet_room = Load.of(vehicle.room for vehicle in self._fleet)
        stops = gather(self.orders, known, apart)
        for orders in stops.values() if self._fleet and self._is_day else ():
            if not fleet_room.holds(Load.of(each.load for each in orders for _ in range(each.quantity))):
                apart.update(each.id for each in orders)
        if len(parted := gather(self.orders, known, apart)) <= MAX_STOPS:
            stops = parted
        if self._tables.times is None:
            check_points(stops)
        if len(stops) > MAX_STOPS:
            self.faults.add(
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
