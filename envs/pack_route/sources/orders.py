"""A user's table of orders."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import ceil

from dispatchlab.envs.pack_route.sources.cells import (
    DECILITRES,
    GRAMS,
    SECONDS,
    DayClock,
    amount_in,
    count_in,
    name_in,
    some,
    without_totals,
)
from dispatchlab.envs.pack_route.sources.geography import Point, point_in
from dispatchlab.envs.pack_route.task import MAX_LEG_S, MAX_PARCELS, Load
from dispatchlab.errors import InputError
from dispatchlab.sheets import Column, Entry, Sheet

_OPENS = ("tw_start", "time_window_start", "window_from", "window_open", "slot_start", "delivery_from")
_CLOSES = ("tw_end", "time_window_end", "window_to", "window_close", "slot_end", "delivery_to", "deliver_by")
ORDER_COLUMNS: Mapping[str, Column] = {
    "id": Column(
        *("order_id", "order_no", "order_number", "order_ref", "order", "parcel_id", "parcel", "package_id"),
        *("tracking_number", "reference", "ref"),
    ),
    "stop": Column("stop_id", "stop_name", "location", "location_id", "site", "destination"),
    "customer": Column("customer_name", "client", "recipient", "consignee", "name"),
    "address": Column("delivery_address", "street_address", "street"),
    "latitude": Column("lat"),
    "longitude": Column("lng", "lon", "long"),
    "volume": Column("vol", "size", "cube", "load", "demand", "", units=DECILITRES),
    "weight": Column("gross_weight", "wt", "mass", "load", "demand", "", units=GRAMS),
    "quantity": Column("qty"),
    "window": Column("time_window", "delivery_window", "slot", "time_slot", "delivery_slot"),
    "window_start": Column(
        *_OPENS,
        "deliver_from",
        "deliver_after",
        "time_from",
        "earliest",
        "earliest_time",
        "ready_time",
        "opens",
        "start_time",
        "start",
    ),
    "window_end": Column(
        *_CLOSES,
        "deliver_to",
        "deliver_before",
        "time_to",
        "latest",
        "latest_time",
        "due_time",
        "deadline",
        "closes",
        "end_time",
        "end",
    ),
    "service": Column(
        "service_time", "service_duration", "stop_time", "unload", "dwell", "duration", units=SECONDS
    ),
}


@dataclass(frozen=True)
class Order:
    """A row. It is `quantity` parcels, each of this volume and weight."""

    entry: Entry
    id: str
    place: str
    """The name of its stop."""
    point: Point | None
    volume_dl: int
    weight_g: int | None
    quantity: int
    window_s: tuple[int, int] | None
    service_s: int

    @property
    def load(self) -> Load:
        return Load(self.volume_dl, self.weight_g or 0)


def read_orders(sheet: Sheet, place_field: str, clock: DayClock, notes: list[str]) -> list[Order]:
    """What is wrong with a row goes to the sheet's faults."""
    if not 0 < len(sheet.table.rows) <= MAX_PARCELS:
        raise InputError(
            f"{sheet.table.path}: has {len(sheet.table.rows)} parcels; it must have 1 to {MAX_PARCELS}"
        )
    rounded: dict[str, list[str]] = {"volume": [], "weight": []}
    orders = [_order(entry, place_field, clock, rounded) for entry in without_totals(sheet)]
    if (parcels := sum(order.quantity for order in orders)) > MAX_PARCELS:
        raise InputError(
            f"{sheet.table.path}: its quantities make {parcels} parcels; the limit is {MAX_PARCELS}"
        )
    if names := rounded["volume"]:
        notes.append(f"Volumes were rounded up to 0.1 l, so that no van is overloaded: {some(names)}.")
    if names := rounded["weight"]:
        notes.append(f"Weights were rounded up to the gram: {some(names)}.")
    if parcels > len(orders):
        notes.append(
            f"Quantities make {parcels} parcels, each with its row's whole volume and weight. "
            "If those are totals, pass --column quantity= to leave the quantities out."
        )
    return orders


def check_ids(orders: Sequence[Order]) -> None:
    seen = set()
    for order in orders:
        if order.id in seen and order.entry.text("id"):
            order.entry.faults.add(f"{order.entry.place()}: parcel {order.id!r} is listed twice")
        seen.add(order.id)


def _order(entry: Entry, place_field: str, clock: DayClock, rounded: Mapping[str, list[str]]) -> Order:
    for field in {"id", place_field} & entry.matches.keys():
        if not entry.text(field):
            entry.fault(field, "is missing")
    name = name_in(entry, "id") or f"row {entry.line}"
    volume, weight = (amount_in(entry, field, False, names, name) for field, names in rounded.items())
    if volume == 0 and not weight:
        entry.fault("volume", f"must be above 0, not {entry.text('volume')}")
    service = _service_s(entry)
    if not 0 <= service <= MAX_LEG_S:
        entry.fault("service", f"must lie between 0 and a week, and is {entry.text('service')}")
    return Order(
        entry,
        name,
        name_in(entry, place_field) or name,
        point_in(entry),
        volume or 0,
        weight,
        count_in(entry, "quantity", MAX_PARCELS),
        clock.span_in(entry, "window"),
        ceil(service),
    )


def _service_s(entry: Entry) -> Decimal:
    """A workbook's own durations come as 00:10:00."""
    if match := re.fullmatch(r"(\d{1,3}):([0-5]\d):([0-5]\d)", entry.text("service"), re.ASCII):
        hours, minutes, seconds = map(Decimal, match.groups())
        return hours * 3600 + minutes * 60 + seconds
    return entry.number("service") or Decimal(0)
