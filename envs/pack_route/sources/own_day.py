"""A user's own day, from a table of parcels and a table of travel times."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from math import ceil, floor
from pathlib import Path
from typing import Any
from unicodedata import normalize

from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.task import (
    MAX_LEG_S,
    MAX_PARCELS,
    MAX_STOPS,
    MAX_VANS,
    Instance,
    PackRouteTask,
    Parcel,
    litres,
)
from dispatchlab.errors import InputError, unknown
from dispatchlab.files import validate
from dispatchlab.tables import Row, Table, is_number, read_table

_COLUMNS = ("id", "stop", "volume_l")
_MAX_LITRES = 10**7


def read_day(
    task_id: str,
    parcels_path: Path,
    times_path: Path,
    vans: int,
    capacity_l: float,
    note: Callable[[str], None],
) -> PackRouteTask:
    """`note` is told of each thing that is rounded or left out."""
    if not 0.1 <= capacity_l <= _MAX_LITRES:
        raise InputError(f"--capacity-l must lie between 0.1 and {_MAX_LITRES}, not {capacity_l}")
    if vans > MAX_VANS:
        raise InputError(f"--vans is {vans}, and the limit is {MAX_VANS}")
    # Tasks count whole decilitres. Vans are rounded down and parcels up, so no valid plan overloads a van.
    capacity_dl = floor(Decimal(str(capacity_l)) * 10)
    if capacity_dl / 10 != capacity_l:
        note(f"The capacity was rounded down to {litres(capacity_dl)} l.")
    names, travel = _read_times(times_path)
    parcels = _read_parcels(parcels_path, names, capacity_dl, note)
    served = {parcel.stop for parcel in parcels}
    nodes = [0, *(node for node, name in enumerate(names) if name in served)]
    if idle := [name for name in names[1:] if name not in served]:
        note(f"Stops without parcels were left out: {_some(idle)}.")
    fields: dict[str, Any] = {"stops": [names[node] for node in nodes[1:]], "parcels": parcels, "vans": vans}
    fields |= {"capacity_dl": capacity_dl, "travel_s": [[travel[a][b] for b in nodes] for a in nodes]}
    instance = validate(Instance, fields, f"{parcels_path} with {times_path}")
    try:
        any_packing(instance.volumes(), vans, capacity_dl)
    except InputError as error:
        raise InputError(f"{parcels_path}: {error}") from error
    return PackRouteTask(id=task_id, instance=instance, meta={"depot": names[0]})


def _key(name: str) -> str:
    return " ".join(normalize("NFC", name).casefold().split())


def _column(name: str) -> str:
    """ "Volume (l)" is `volume_l`."""
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5} more" if len(listed) > 5 else "")


def _read_times(path: Path) -> tuple[list[str], list[list[int]]]:
    def is_header(row: Row, below: Row) -> bool:
        if len(row) < 3 or len(below) < 2:
            return False
        return _key(row[1]) == _key(below[0]) != "" or (
            len(row) == len(below) and bool(below[0]) and all(map(is_number, below[1:]))
        )

    table = read_table(path, is_header, "a corner cell, the depot and the stops, and then the depot's row")
    names = table.header[1:]
    if len(names) - 1 > MAX_STOPS:
        raise InputError(f"{path}: has {len(names) - 1} stops, and the limit is {MAX_STOPS}")
    nodes: dict[str, int] = {}
    for node, name in enumerate(names):
        if not name or nodes.setdefault(_key(name), node) != node:
            raise InputError(
                f"{path}: column {node + 2} {f'repeats the stop {name!r}' if name else 'has no name'}"
            )
    if len(table.rows) != len(names):
        raise InputError(
            f"{path}: is not square: it has {len(names)} columns of times and {len(table.rows)} rows"
        )
    if _key(first := table.rows[0][1][0]) != _key(names[0]):
        raise InputError(
            f"{path}: the depot comes first, but the first column is {names[0]!r} and the first row {first!r}"
        )
    travel: dict[int, list[int]] = {}
    for line, (name, *cells) in table.rows:
        place = f"{path}, line {line}"
        if _key(name) not in nodes:
            raise InputError(f"{place}: {unknown('stop', name, names)}")
        origin = nodes[_key(name)]
        if origin in travel:
            raise InputError(f"{place}: {name!r} has two rows")
        if len(cells) > len(names):
            raise InputError(f"{place}: is not square: {len(cells)} times for {len(names)} columns")
        cells += [""] * (len(names) - len(cells))
        travel[origin] = [
            0
            if node == origin
            else _seconds(table, cell, f"{place}: the time from {name!r} to {names[node]!r}")
            for node, cell in enumerate(cells)
        ]
    return names, [travel[node] for node in range(len(names))]


def _seconds(table: Table, cell: str, place: str) -> int:
    seconds = table.number(cell, place)
    if seconds < 0:
        raise InputError(f"{place} is negative ({cell})")
    if seconds > MAX_LEG_S:
        raise InputError(f"{place} is too large ({cell}); the limit is {MAX_LEG_S} s, a week")
    return round(seconds)


def _read_parcels(
    path: Path, names: list[str], capacity_dl: int, note: Callable[[str], None]
) -> list[Parcel]:
    table = read_table(
        path, lambda row, _: set(_COLUMNS) <= set(map(_column, row)), f"the columns {', '.join(_COLUMNS)}"
    )
    header = list(map(_column, table.header))
    if repeated := [column for column in _COLUMNS if header.count(column) > 1]:
        raise InputError(f"{path}: has two columns named {repeated[0]}")
    if not 0 < len(table.rows) <= MAX_PARCELS:
        raise InputError(f"{path}: has {len(table.rows)} parcels; it must have 1 to {MAX_PARCELS}")
    stops = {_key(name): name for name in names[1:]}
    parcels: dict[str, Parcel] = {}
    rounded = []
    for line, row in table.rows:
        place = f"{path}, line {line}"
        if len(row) > len(header):
            raise InputError(
                f"{place}: has more cells than the header; quote a value that holds {table.separator!r}"
            )
        parcel_id, stop, volume = (
            dict(zip(header, row, strict=False)).get(column, "") for column in _COLUMNS
        )
        if parcel_id in parcels:
            raise InputError(f"{place}: parcel {parcel_id!r} is listed twice")
        if _key(stop) not in stops:
            problem = (
                "that stop is the depot" if _key(stop) == _key(names[0]) else unknown("stop", stop, names[1:])
            )
            raise InputError(f"{place}: parcel {parcel_id!r}: {problem}")
        exact_dl = table.number(volume, f"{place}: volume_l") * 10
        if exact_dl <= 0:
            raise InputError(f"{place}: volume_l must be above 0, not {volume}")
        if exact_dl > capacity_dl:
            raise InputError(
                f"{place}: parcel {parcel_id!r} ({volume} l) is larger than a van ({litres(capacity_dl)} l)"
            )
        if exact_dl % 1:
            rounded.append(parcel_id)
        parcels[parcel_id] = validate(
            Parcel, {"id": parcel_id, "stop": stops[_key(stop)], "volume_dl": ceil(exact_dl)}, place
        )
    if rounded:
        note(f"Volumes were rounded up to 0.1 l, so that no van is overloaded: {_some(rounded)}.")
    return list(parcels.values())
