"""A user's travel times: a square table, or a list of pairs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from dispatchlab.envs.pack_route.sources.cells import SECONDS, name_key, some
from dispatchlab.envs.pack_route.task import MAX_LEG_S, MAX_STOPS
from dispatchlab.errors import InputError, unknown
from dispatchlab.sheets import Column, Faults, header_test, match_sheet
from dispatchlab.tables import Row, Table, is_number, read_table

_NO_UNIT = Decimal(0)
TIME_COLUMNS = {
    "origin": Column("from", "from_stop", "from_id", "origin_id", "source", required=True),
    "to": Column("destination", "to_stop", "to_id", "destination_id", "dest", "target", required=True),
    "time": Column(
        "travel_time", "travel", "duration", "drive_time", "", required=True, units={**SECONDS, "": _NO_UNIT}
    ),
}
_DURATION = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_EXPECTED = (
    "a corner cell, the depot and the stops, and then the depot's row; or origin, destination, seconds"
)

Pair = tuple[int, int]


@dataclass(frozen=True)
class TravelTimes:
    path: Path
    names: list[str]
    """In the order in which they first come."""
    seconds: dict[Pair, int | None]
    """By the places of two names. `None` stands for a bad cell."""
    square: bool

    def among(self, names: Sequence[str], notes: list[str]) -> list[list[int]]:
        """A pair that is listed one way only takes the same time back."""
        known = {name_key(name): place for place, name in enumerate(self.names)}
        places = [known[name_key(name)] for name in names]
        pairs = [(a, b) for a in dict.fromkeys(places) for b in dict.fromkeys(places) if a != b]
        absent = [pair for pair in pairs if pair not in self.seconds]
        if lacking := [self._leg((a, b)) for a, b in absent if a < b and (b, a) not in self.seconds]:
            raise InputError(f"{self.path}: has no time {some(lacking)}")
        if absent:
            notes.append(f"These times were taken from the way back: {some([*map(self._leg, absent)])}.")
        return [[self.seconds.get((a, b), self.seconds.get((b, a))) or 0 for b in places] for a in places]

    def _leg(self, pair: Pair) -> str:
        return f"from {self.names[pair[0]]!r} to {self.names[pair[1]]!r}"


def read_times(
    path: Path, unit: str | None, overrides: Mapping[str, str], faults: Faults, notes: list[str]
) -> TravelTimes:
    """The unit is `unit`, or the one in the column's name or the corner cell, or else seconds."""
    heads_pairs = header_test(TIME_COLUMNS, overrides)
    table = read_table(
        path, lambda row, below: heads_pairs(row, below) or _heads_square(row, below), _EXPECTED
    )
    square = _heads_square(table.header, table.rows[0][1] if table.rows else [])
    if not square:
        names, cells, worth = _pairs(table, overrides, faults, notes)
    else:
        names, cells = _square(table, faults)
        words = re.findall(r"[a-z]+", table.header[0].lower())
        worth = next((SECONDS[word] for word in words if word in SECONDS), _NO_UNIT)
        if table.other_sheets:
            notes.append(f"{path}: these sheets were not used: {', '.join(table.other_sheets)}.")
    if unit and worth and SECONDS[unit] != worth:
        raise InputError(f"{path}: its header names another unit than --time-unit {unit}")
    worth = SECONDS[unit] if unit else worth
    exact: dict[Pair, Decimal] = {}
    for (a, b), (line, cell) in cells.items():
        try:
            exact[a, b] = _seconds(table, cell, worth)
        except InputError as error:
            faults.add(f"{table.place(line)}: the time from {names[a]!r} to {names[b]!r}{error}")
    _check_unit(path, [each for each in exact.values() if each], bool(worth), faults, notes)
    seconds = {pair: round(exact[pair]) if pair in exact else None for pair in cells}
    return TravelTimes(path, names, seconds, square)


def _heads_square(row: Row, below: Row) -> bool:
    if len(row) < 2 or len(below) < 2:
        return False
    if _lacks_corner(row, below) or (len(row) > 2 and name_key(row[1]) == name_key(below[0]) != ""):
        return True
    if len(row) < 3 or len(row) != len(below) or not below[0]:
        return False
    return all(is_number(cell) or _DURATION.fullmatch(cell) for cell in below[1:])


def _lacks_corner(row: Row, below: Row) -> bool:
    return name_key(row[0]) == name_key(below[0]) and len(below) == len(row) + 1


def _square(table: Table, faults: Faults) -> tuple[list[str], dict[Pair, tuple[int, str]]]:
    path, names = table.path, table.header[1:]
    if _lacks_corner(table.header, table.rows[0][1]):
        raise InputError(
            f"{path}: the corner cell is missing: the header must begin with an empty cell, "
            f"above the rows' names, and then {table.header[0]!r}"
        )
    if len(names) - 1 > MAX_STOPS:
        raise InputError(f"{path}: has {len(names) - 1} stops, and the limit is {MAX_STOPS}")
    nodes: dict[str, int] = {}
    for node, name in enumerate(names):
        if not name or nodes.setdefault(name_key(name), node) != node:
            raise InputError(
                f"{path}: column {node + 2} {f'repeats the stop {name!r}' if name else 'has no name'}"
            )
    if len(table.rows) != len(names):
        raise InputError(
            f"{path}: is not square: it has {len(names)} columns of times and {len(table.rows)} rows"
        )
    if name_key(first := table.rows[0][1][0]) != name_key(names[0]):
        raise InputError(
            f"{path}: the depot comes first, but the first column is {names[0]!r} and the first row {first!r}"
        )
    cells: dict[Pair, tuple[int, str]] = {}
    seen = set()
    for line, (name, *row) in table.rows:
        if (origin := nodes.get(name_key(name))) is None:
            faults.add(f"{table.place(line)}: {unknown('stop', name, names)}")
        elif origin in seen:
            faults.add(f"{table.place(line)}: {name!r} has two rows")
        elif len(row) > len(names):
            faults.add(f"{table.place(line)}: is not square: {len(row)} times for {len(names)} columns")
        else:
            row += [""] * (len(names) - len(row))
            cells |= {(origin, node): (line, cell) for node, cell in enumerate(row) if node != origin}
        seen.add(origin)
    return names, cells


def _pairs(
    table: Table, overrides: Mapping[str, str], faults: Faults, notes: list[str]
) -> tuple[list[str], dict[Pair, tuple[int, str]], Decimal]:
    sheet = match_sheet(table, TIME_COLUMNS, overrides, faults)
    if not sheet.entries:
        raise InputError(f"{table.path}: has no times")
    places: dict[str, tuple[int, str]] = {}
    cells: dict[Pair, tuple[int, str]] = {}
    for entry in sheet.entries:
        names = entry.text("origin"), entry.text("to")
        a, b = (places.setdefault(name_key(name), (len(places), name))[0] for name in names)
        cell = entry.line, entry.text("time")
        if all((*names, cell[1])) and a != b and cells.setdefault((a, b), cell)[1] != cell[1]:
            faults.add(f"{entry.place()}: gives a second time from {names[0]!r} to {names[1]!r}")
    notes += sheet.notes()
    return [name for _, name in places.values()], cells, sheet.matches["time"].worth


def _seconds(table: Table, cell: str, worth: Decimal) -> Decimal:
    """An error's text goes on from the name of the cell."""
    if match := _DURATION.fullmatch(cell):
        if not match[3] and not worth:
            raise InputError(f" is {cell}, which could be minutes or hours; give --time-unit min or h")
        in_hours = match[3] or worth == SECONDS["h"]
        seconds = Decimal((int(match[1]) * 60 + int(match[2])) * (60 if in_hours else 1) + int(match[3] or 0))
    else:
        seconds = table.number(cell, "") * (worth or 1)
    if seconds < 0:
        raise InputError(f" is negative ({cell})")
    if seconds > MAX_LEG_S:
        raise InputError(f" is too large ({cell}); the limit is {MAX_LEG_S} s, a week")
    return seconds


def _check_unit(path: Path, times: list[Decimal], stated: bool, faults: Faults, notes: list[str]) -> None:
    """Hours or minutes that are read as seconds give a day that looks valid, and is nonsense."""
    if not times:
        return
    longest, vanishing = max(times), sum(round(each) == 0 for each in times)
    ask = "What is their unit? Give --time-unit s, min or h."
    if vanishing == len(times) or (vanishing and longest < 60 and not stated):
        faults.add(f"{path}: {vanishing} of its {len(times)} times would round to 0 seconds. {ask}")
    elif longest < 24 and not stated and any(each % 1 for each in times):
        faults.add(f"{path}: its longest time is {longest}, which is too short for seconds. {ask}")
    elif longest < 180 and not stated:
        notes.append(f"{path}: the times were read as seconds, and none is over {longest}. {ask}")
    elif vanishing:
        notes.append(f"{path}: {vanishing} of its times are half a second or less, and became 0.")
