"""Reading a company's tables of shipments and routes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.shipment.dispatch import columns
from dispatchlab.envs.shipment.dispatch.causes import UNKNOWN_CAUSE, Causes
from dispatchlab.envs.shipment.dispatch.columns import ROUTE_COLUMNS, SHIPMENT_COLUMNS, is_given, read_name
from dispatchlab.envs.shipment.dispatch.dates import DateOrder, read_time
from dispatchlab.envs.shipment.dispatch.day import Day
from dispatchlab.envs.shipment.rules.network import opening_network
from dispatchlab.envs.shipment.task import (
    MAX_HOURS_OFF,
    MAX_NAME_CHARS,
    MAX_ROUTE_HOURS,
    MAX_ROUTES,
    MAX_VALUE,
    Route,
    Shipment,
    ShipmentTask,
    Traffic,
    spelling,
)
from dispatchlab.errors import InputError, unknown
from dispatchlab.sheets import Column, Entry, Faults, parse_overrides, read_sheet

MAX_ROWS = 1_000
_NO_CARRIER = "own fleet"
_MOST_NAMED = 5
_ONE_HOUR = timedelta(hours=1)


def read_day(
    shipments: Path,
    routes: Path,
    now: str | datetime | None,
    column_names: Iterable[str] = (),
    date_order: DateOrder | None = None,
) -> Day:
    """Read both tables. `column_names` are FIELD=HEADING, where the field may start with a table's name.

    With no `now`, the tables are read for their network alone, as of their earliest ETA.

    Raises:
        InputError: with all that is wrong in them, by row and column.
    """
    reader = _Reader(date_order)
    start = None if now is None else reader.read_now(now)
    route_rows = reader.rows(routes, "routes", ROUTE_COLUMNS, column_names)
    for entry in route_rows:
        reader.add_route(entry)
    shipment_rows = reader.rows(shipments, "shipments", SHIPMENT_COLUMNS, column_names)
    if now is None:
        start = reader.earliest_eta(shipment_rows)
    for entry in shipment_rows:
        reader.add_shipment(entry, start)
    for lane, count in Counter(route.lane for route in reader.routes.values()).items():
        if count > MAX_ROUTES:
            reader.faults.add(
                f"{routes}: {lane} has {count} routes, but a lane can have at most {MAX_ROUTES}"
            )
    reader.faults.raise_all()
    assert start is not None  # or there was a fault
    return reader.day(start)


@dataclass
class _Reader:
    """Its keys are names as `spelling` leaves them, so that case and spaces make no second thing."""

    date_order: DateOrder | None
    faults: Faults = field(default_factory=Faults)
    notes: list[str] = field(default_factory=list)
    route_rows: dict[str, Entry] = field(default_factory=dict)
    shipment_rows: dict[str, Entry] = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    shipments: list[Shipment] = field(default_factory=list)
    lanes: dict[tuple[str, str], str] = field(default_factory=dict)
    carriers: dict[str, str] = field(default_factory=dict)
    causes: Causes = field(default_factory=Causes)

    def read_now(self, now: str | datetime) -> datetime | None:
        if isinstance(now, datetime):
            return now.replace(second=0, microsecond=0)
        try:
            return read_time(now.strip(), datetime.now(), self.date_order)
        except ValueError as error:
            self.faults.add(f"--now is {now!r:.40}, which {error}")
            return None

    def rows(
        self, path: Path, table: str, fields: Mapping[str, Column], names: Iterable[str]
    ) -> Sequence[Entry]:
        other = "routes" if table == "shipments" else "shipments"
        mine = (name.removeprefix(f"{table}.") for name in names if not name.startswith(f"{other}."))
        with self.faults.caught():
            sheet = read_sheet(
                path, fields, parse_overrides(mine, SHIPMENT_COLUMNS, ROUTE_COLUMNS), self.faults
            )
            if not 0 < len(sheet.table.rows) <= MAX_ROWS:
                raise InputError(f"{path}: has {len(sheet.table.rows)} {table}; give from 1 to {MAX_ROWS}")
            self.notes += sheet.notes()
            return sheet.entries
        return ()

    def earliest_eta(self, rows: Iterable[Entry]) -> datetime | None:
        etas = (
            entry.parsed("eta", partial(read_time, near=datetime.now(), order=self.date_order))
            for entry in rows
        )
        return min(filter(None, etas), key=datetime.timestamp, default=None)

    def add_route(self, entry: Entry) -> None:
        key = _unique_id(entry, self.route_rows)
        origin, destination = read_name(entry, "origin"), read_name(entry, "destination")
        hours, state, cause = columns.read_hours(entry), columns.read_state(entry), columns.read_cause(entry)
        room = entry.number("room") if is_given(entry, "room") else None
        if hours is not None and not (round(hours * HOUR) >= 1 and hours <= MAX_ROUTE_HOURS):
            entry.fault("hours", f"must lie between a minute and {MAX_ROUTE_HOURS} hours")
        if room is not None and (room < 0 or room != int(room)):
            entry.fault("room", "must be a whole number of shipments, 0 or more")
        if not self.faults.messages and key and origin and destination and hours and state:
            traffic = Traffic(congestion=state, room=int(room or 0))
            lane = self._lane(origin, destination)
            self.routes[spelling(key)] = Route(id=key, lane=lane, hours=float(hours), traffic=(traffic,))
            if cause:
                self.causes.routes[key] = cause

    def add_shipment(self, entry: Entry, now: datetime | None) -> None:
        key, route = _unique_id(entry, self.shipment_rows), self._booked_route(entry)
        customer, cargo, carrier = (
            read_name(entry, name) if is_given(entry, name) else None
            for name in ("customer", "cargo", "carrier")
        )
        value, cause = columns.read_rupees(entry, "value") or 0, columns.read_cause(entry)
        perishable, stopped = (
            columns.read_yes_or_no(entry, name) for name in ("perishable", "carrier_stopped")
        )
        if not 0 <= value <= MAX_VALUE:
            entry.fault("value", f"must lie between 0 and {MAX_VALUE:,}")
        if "carrier_stopped" in entry.matches and not is_given(entry, "carrier"):
            entry.fault("carrier", "is missing, and a table with carrier_stopped needs it")
        times = self._hours_to_eta_and_to_spare(entry, now)
        if self.faults.messages or not (key and route and times):
            return
        carrier = self.carriers.setdefault(spelling(carrier or _NO_CARRIER), carrier or _NO_CARRIER)
        if stopped:
            self.causes.stopped_carriers[carrier] = self.causes.stopped_carriers.get(carrier) or cause
        elif cause:
            self.causes.shipments[key] = cause
        eta_h, spare_h = times
        shipment = Shipment(
            id=key,
            customer=customer,
            cargo=cargo or "freight",
            value=int(value) if value == int(value) else float(value),
            perishable=perishable,
            route=route.id,
            carrier=carrier,
            eta_h=eta_h,
            delay_h=max(0, -spare_h),
            sla_buffer_h=spare_h,
        )
        self.shipments.append(shipment)

    def day(self, now: datetime) -> Day:
        # Each cell has been checked, and a whole day may be past the limits that a task's own checks keep.
        task = ShipmentTask.model_construct(
            id=f"{now:%Y-%m-%d}",
            start=f"{now.date().isoformat()} {now:%H:%M}",
            turns=1,
            carriers=tuple(sorted(self.carriers.values())),
            routes=tuple(self.routes.values()),
            shipments=tuple(self.shipments),
            disruptions=tuple(self.causes.disruptions(self.routes.values(), self.shipments)),
        )
        return Day(now, task, (*self.notes, *self._doubts(task)))

    def _lane(self, origin: str, destination: str) -> str:
        ends, name = (spelling(origin), spelling(destination)), f"{origin}-{destination}"
        if ends not in self.lanes:
            if len(name) > MAX_NAME_CHARS or any(f"{a}-{b}" == spelling(name) for a, b in self.lanes):
                number = f" ({len(self.lanes) + 1})"
                name = name[: MAX_NAME_CHARS - len(number)] + number
            self.lanes[ends] = name
        return self.lanes[ends]

    def _booked_route(self, entry: Entry) -> Route | None:
        name = entry.text("route")
        row = self.route_rows.get(spelling(name))
        if name and self.route_rows and not row:
            known = (each.text("id") for each in self.route_rows.values())
            self.faults.add(f"{entry.place('route')}: {unknown('route', name[:MAX_NAME_CHARS], known)}")
        for end in ("origin", "destination"):
            mine, its = entry.text(end), row.text(end) if row else ""
            if is_given(entry, end) and its and spelling(mine) != spelling(its):
                entry.fault(end, f"is {mine!r:.60}, but that of {name} is {its!r:.60}")
        return self.routes.get(spelling(name))

    def _hours_to_eta_and_to_spare(self, entry: Entry, now: datetime | None) -> tuple[float, float] | None:
        promised, eta = (entry.parsed(name, partial(self._time, now=now)) for name in ("promised_by", "eta"))
        if not (now and eta):
            return None
        eta_h = (eta - now) / _ONE_HOUR
        if eta_h < 0:
            entry.fault(
                "eta", f"is before --now, {now:%Y-%m-%d %H:%M}; update it, or drop the row if it has arrived"
            )
        elif eta_h > MAX_HOURS_OFF:
            entry.fault("eta", f"is over {MAX_HOURS_OFF} hours after --now, {now:%Y-%m-%d %H:%M}")
        elif promised and eta - promised > MAX_HOURS_OFF * _ONE_HOUR:
            entry.fault("promised_by", f"is over {MAX_HOURS_OFF} hours before the ETA")
        elif promised and promised - eta > MAX_HOURS_OFF * _ONE_HOUR:
            entry.fault("promised_by", f"is over {MAX_HOURS_OFF} hours after the ETA")
        elif promised:
            return eta_h, (promised - eta) / _ONE_HOUR
        return None

    def _time(self, text: str, now: datetime | None) -> datetime:
        moment = read_time(text, now or datetime.now(), self.date_order)
        if now is None:
            return moment
        if moment.tzinfo and not now.tzinfo:
            raise ValueError(
                "has a time zone; give --now the zone to plan in, as in '2026-12-29 09:00+05:30'"
            )
        return moment.astimezone(now.tzinfo) if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)

    def _doubts(self, task: ShipmentTask) -> Iterator[str]:
        network = opening_network(task)
        late = [load for load in network.loads.values() if network.buffer(load) < 0]
        for lane, meant in task.misspelt_lanes().items():
            yield f"No shipment can use {lane!r}; did you mean {meant!r}?"
        if keys := [load.id for load in late if UNKNOWN_CAUSE in task.causes(load.booking)]:
            yield f"No cause is given for the delay of {_some(keys)}, so it is put down to {UNKNOWN_CAUSE!r}."
        if keys := [
            key for key, load in network.loads.items() if network.held(load) and network.buffer(load) >= 0
        ]:
            yield f"Left alone, as held up but on time by the table's ETA: {_some(keys)}."
        blocked = {load.id for load in late if not network.roads[load.route].flowing}
        if keys := [key for each in task.disruptions for key in each.shipments if key in blocked]:
            yield (
                f"The cause given for {_some(keys)} is not the route's, so the delay is assumed to go along "
                "on any detour. If the road is to blame, give the cause in the routes table alone."
            )
        rows = {load.id: self.shipment_rows[spelling(load.id)] for load in late}
        if keys := [
            key for key, row in rows.items() if "value" in row.matches and not is_given(row, "value")
        ]:
            yield f"No value is given for {_some(keys)}, so it counts as 0 where room is short."
        detours = {
            road.id for load in late for road in network.lane(load) if road.flowing and road.id != load.route
        }
        if keys := sorted(key for key in detours if not is_given(self.route_rows[spelling(key)], "room")):
            yield f"No room is given for {_some(keys)}, so nothing is moved there."


def _unique_id(entry: Entry, rows: dict[str, Entry]) -> str | None:
    key = read_name(entry, "id")
    if key and (first := rows.setdefault(spelling(key), entry)) is not entry:
        entry.fault("id", f"{key!r} is also in row {first.line}; give each row an id of its own")
        return None
    return key


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
