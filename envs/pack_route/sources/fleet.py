"""A user's table of vans."""

from collections.abc import Mapping
from pathlib import Path

from dispatchlab.envs.pack_route.sources.cells import (
    DECILITRES,
    GRAMS,
    DayClock,
    amount_in,
    count_in,
    name_in,
    some,
    without_totals,
)
from dispatchlab.envs.pack_route.task import MAX_VANS, Vehicle
from dispatchlab.errors import InputError
from dispatchlab.sheets import Column, Faults, read_sheet

_LIMITS = ("max", "capacity", "cap", "max_load", "payload", "max_payload", "load")
FLEET_COLUMNS = {
    "van": Column(
        "van_id", "vehicle", "vehicle_id", "truck", "truck_id", "registration", "plate", "id", "name"
    ),
    "count": Column("vans", "vehicles", "available"),
    "max_volume": Column(
        *_LIMITS, "volume_capacity", "capacity_volume", "max_vol", "volume", "", units=DECILITRES
    ),
    "max_weight": Column(
        *_LIMITS, "weight_capacity", "capacity_weight", "max_wt", "weight_limit", "weight", "", units=GRAMS
    ),
    "shift": Column("working_hours"),
    "shift_start": Column("shift_from", "start_time", "available_from", "start", "from"),
    "shift_end": Column("shift_to", "end_time", "available_until", "available_to", "end", "to", "until"),
}


def read_fleet(
    path: Path, overrides: Mapping[str, str], clock: DayClock, faults: Faults, notes: list[str]
) -> list[Vehicle]:
    """A row with a `count` is that many like vans."""
    sheet = read_sheet(path, FLEET_COLUMNS, overrides, faults)
    fleet: dict[str, Vehicle] = {}
    rounded: list[str] = []
    for number, entry in enumerate(without_totals(sheet), start=1):
        if "van" in sheet.matches and not entry.text("van"):
            entry.fault("van", "is missing")
        name, count = name_in(entry, "van") or f"V{number}", count_in(entry, "count", MAX_VANS)
        volume, weight = (
            amount_in(entry, each, True, rounded, name) for each in ("max_volume", "max_weight")
        )
        shift = clock.span_in(entry, "shift")
        for van in [name] if count == 1 else (f"{name}/{copy}" for copy in range(1, count + 1)):
            if van in fleet:
                entry.fault("van", f"{van!r} is listed twice")
            fleet[van] = Vehicle.model_construct(id=van, capacity_dl=volume, capacity_g=weight, shift_s=shift)
        if len(fleet) > MAX_VANS:
            raise InputError(f"{path}: has more than {MAX_VANS} vans, which is the limit")
    if not sheet.table.rows:
        raise InputError(f"{path}: has no vans")
    notes += sheet.notes()
    if rounded:
        notes.append(
            f"Capacities were rounded down to 0.1 l and to the gram: {some([*dict.fromkeys(rounded)])}."
        )
    return list(fleet.values())
