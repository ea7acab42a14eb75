"""A user's table, with its columns matched to fields by their usual names, and all its errors told at once.

faults = Faults()
sheet = read_sheet(path, {"id": Column("order", required=True), "weight": Column(units=KG)}, {}, faults)
for entry in sheet.entries:
    weight = entry.number("weight")  # None if it is empty or bad
    if weight == 0:
        entry.fault("weight", "must be above 0")
faults.raise_all()
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from dispatchlab.errors import InputError, unknown
from dispatchlab.tables import IsHeader, Row, Table, is_workbook, read_table

_MOST_FAULTS = 100

Value = TypeVar("Value")


class Faults:
    """Gathers errors, so that one run names them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        self.messages.append(message)

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Keep an `InputError` from the block, and go on after it."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_all(self) -> None:
        """Raise one `InputError` with a line for each fault, if there is any."""
        messages = list(dict.fromkeys(self.messages))
        if len(messages) == 1:
            raise InputError(messages[0])
        if messages:
            lines = messages[:_MOST_FAULTS]
            if len(messages) > _MOST_FAULTS:
                lines.append(f"and {len(messages) - _MOST_FAULTS} more")
            raise InputError("\n  ".join([f"{len(messages)} things to mend:", *lines]))


class Column:
    """How a field's column is known: by the field's own name, or else by the first of `names` that is there.

    Case, spaces and punctuation make no difference. With `units`, which maps each unit to its worth in the
    reader's own, the name must end in a unit, as in "Weight (kg)", unless "" is among them.
    The name "" then lets a unit stand alone.
    """

    def __init__(
        self, *names: str, required: bool = False, units: Mapping[str, Decimal | int] | None = None
    ) -> None:
        self.names, self.required, self.units = names, required, units or {"": 1}

    def spellings(self, field: str) -> list[dict[str, Decimal]]:
        """For each name, its headings and the worth of their units. A lone "L" may well be a length."""
        return [
            {
                _squeezed(name + unit): Decimal(worth)
                for unit, worth in self.units.items()
                if name or len(unit) > 1
            }
            for name in (field, *self.names)
        ]


@dataclass(frozen=True)
class Match:
    """The column of a field."""

    position: int
    heading: str
    worth: Decimal = Decimal(1)
    """Of its unit."""


@dataclass(frozen=True)
class Entry:
    """A row, by field. A bad cell is added to the faults, with its row and column, and reads as `None`."""

    table: Table
    line: int
    cells: Row
    matches: Mapping[str, Match]
    faults: Faults

    def place(self, field: str | None = None) -> str:
        row = self.table.place(self.line)
        if field is None:
            return row
        return f"{row}: {self.matches[field].heading if field in self.matches else field}"

    def fault(self, field: str, cause: str) -> None:
        """`cause` goes on from the column's name, as "must be above 0" does."""
        self.faults.add(f"{self.place(field)} {cause}")

    def text(self, field: str) -> str:
        """Empty if the cell is, or if there is no such column."""
        match = self.matches.get(field)
        return self.cells[match.position] if match and match.position < len(self.cells) else ""

    def number(self, field: str) -> Decimal | None:
        """In the reader's unit."""
        if self.text(field):
            with self.faults.caught():
                return self.table.number(self.text(field), self.place(field)) * self.matches[field].worth
        return None

    def parsed(self, field: str, parse: Callable[[str], Value]) -> Value | None:
        """`parse` refuses with a `ValueError` whose text goes on from "is 'x', which"."""
        if text := self.text(field):
            try:
                return parse(text)
            except ValueError as error:
                self.fault(field, f"is {text!r:.40}, which {error}")
        return None


@dataclass(frozen=True)
class Sheet:
    """A table whose columns are matched to fields."""

    table: Table
    matches: Mapping[str, Match]
    entries: Sequence[Entry]

    def has_heading_for(self, field: str, column: Column) -> bool:
        """By a usual name, whether or not the field was asked for."""
        headings = set(map(_squeezed, self.table.header))
        return any(headings & spellings.keys() for spellings in column.spellings(field))

    def notes(self, also_unused: Iterable[str] = ()) -> list[str]:
        """Names each column and sheet that was not read, and the columns of the fields in `also_unused`."""
        ignored = set(also_unused)
        used = {match.position for field, match in self.matches.items() if field not in ignored}
        unused = [
            heading or f"column {position + 1}"
            for position, heading in enumerate(self.table.header)
            if position not in used and (heading or any(any(e.cells[position:][:1]) for e in self.entries))
        ]
        parts = {"columns": unused, "sheets": self.table.other_sheets}
        return [
            f"{self.table.path}: these {kind} were not used: {', '.join(names)}."
            for kind, names in parts.items()
            if names
        ]


def parse_overrides(pairs: Iterable[str], *tables: Mapping[str, Column]) -> dict[str, str]:
    """Headings by field, from the values of `--column FIELD=HEADING`. A field may end in one of its units."""
    known = [field for columns in tables for field in columns]
    overrides = {}
    for pair in pairs:
        field, _, heading = (part.strip() for part in pair.partition("="))
        if not heading:
            raise InputError(f"--column takes FIELD=HEADING, not {pair!r}")
        if not any(_is_for(field, name, columns[name]) for columns in tables for name in columns):
            raise InputError(f"--column: {unknown('field', field, known)}")
        overrides[field] = heading
    return overrides


def read_sheet(
    path: Path, columns: Mapping[str, Column], overrides: Mapping[str, str], faults: Faults
) -> Sheet:
    """Read CSV or xlsx. Overrides for fields that are not in `columns` are another table's.

    Raises:
        InputError: with everything that is wrong with the header. What is wrong with a row, such as an empty
            cell in a required column, is added to `faults`.
    """
    required = [field for field, column in columns.items() if column.required]
    table = read_table(path, header_test(columns, overrides), f"the columns {', '.join(required or columns)}")
    return match_sheet(table, columns, overrides, faults)


def header_test(columns: Mapping[str, Column], overrides: Mapping[str, str]) -> IsHeader:
    """A header has two of the known names or more, and the row below it has no more."""
    known = {_squeezed(heading) for heading in overrides.values()}
    for field, column in columns.items():
        known.update(map(_squeezed, (field, *column.names)), *column.spellings(field))
    known.discard("")

    def is_header(row: Row, below: Row) -> bool:
        found, found_below = (len(known.intersection(map(_squeezed, each))) for each in (row, below))
        return found >= 2 and found >= found_below

    return is_header


def match_sheet(
    table: Table, columns: Mapping[str, Column], overrides: Mapping[str, str], faults: Faults
) -> Sheet:
    """As `read_sheet`, for a table that has been read."""
    required = [field for field, column in columns.items() if column.required]
    matches = _match(table, columns, overrides)
    entries = []
    for line, cells in table.rows:
        entry = Entry(table, line, cells, matches, faults)
        if len(cells) > len(table.header):
            in_workbook = is_workbook(table.path)
            hint = "name its column" if in_workbook else f"quote a value that holds {table.separator!r}"
            faults.add(f"{entry.place()}: has more cells than the header; {hint}")
            continue
        for field in required:
            if not entry.text(field):
                entry.fault(field, "is missing")
        entries.append(entry)
    return Sheet(table, matches, entries)


def _squeezed(name: str) -> str:
    """ "Volume (m³)" is `volumem3`."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", name).casefold())


def _is_for(override: str, field: str, column: Column) -> bool:
    return _squeezed(override) in (_squeezed(field), *column.spellings(field)[0])


def _match(table: Table, columns: Mapping[str, Column], overrides: Mapping[str, str]) -> dict[str, Match]:
    faults, matches = Faults(), {}
    headings = [_squeezed(heading) for heading in table.header]
    chosen = {
        field: (name, heading)
        for name, heading in overrides.items()
        for field, column in columns.items()
        if _is_for(name, field, column)
    }
    for field, (name, heading) in chosen.items():
        with faults.caught():
            matches[field] = _chosen_match(table, field, columns[field], name, heading)
    for field, column in columns.items():
        if field not in chosen:
            taken = {match.position for match in matches.values()}
            free = {
                position: name for position, name in enumerate(headings) if name and position not in taken
            }
            with faults.caught():
                if match := _usual_match(table, field, column, free):
                    matches[field] = match
    faults.raise_all()
    return matches


def _chosen_match(table: Table, field: str, column: Column, name: str, heading: str) -> Match:
    positions = [n for n, each in enumerate(table.header) if _squeezed(each) == _squeezed(heading)]
    if not positions:
        raise InputError(f"{table.path}: --column {name}: {unknown('column', heading, table.header)}")
    if len(positions) > 1:
        raise InputError(f"{table.path}: has two columns named {heading}")
    last_word = ["", *re.findall(r"[^\W_]+", heading)][-1]
    spellings = column.spellings(field)[0]
    stated = [name] if _squeezed(name) != _squeezed(field) else [field + last_word, field]
    for spelling in map(_squeezed, stated):
        if spelling in spellings:
            return Match(positions[0], table.header[positions[0]], spellings[spelling])
    raise InputError(_needs_unit(table, field, column, heading))


def _usual_match(table: Table, field: str, column: Column, free: Mapping[int, str]) -> Match | None:
    for spellings in column.spellings(field):
        found = [Match(n, table.header[n], spellings[name]) for n, name in free.items() if name in spellings]
        if len(found) > 1:
            raise InputError(
                f"{table.path}: has two columns for {field}, {found[0].heading!r} and {found[1].heading!r}; "
                f"remove one, or choose with --column {field}=HEADING"
            )
        if found:
            return found[0]
    for position, name in free.items():
        cells = (cell for _, row in table.rows for cell in row[position : position + 1])
        # Words under such a name, as "express" under "service", are something else.
        if name in map(_squeezed, (field, *column.names)) and any(cell[:1].isdigit() for cell in cells):
            raise InputError(_needs_unit(table, field, column, table.header[position]))
    if column.required:
        raise InputError(
            f"{table.path}: has no column for {field}; name one so, or pass --column {field}=HEADING"
        )
    return None


def _needs_unit(table: Table, field: str, column: Column, heading: str) -> str:
    name = f"{field}_{next(iter(column.units))}"
    return (
        f"{table.path}: the column {heading!r} has no unit; name it {name}, "
        f"or pass --column '{name}={heading}' (the units are {', '.join(column.units)})"
    )
