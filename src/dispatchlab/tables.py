"""CSV files as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from io import StringIO
from pathlib import Path

from dispatchlab.errors import InputError
from dispatchlab.files import read_text, write_text

MAX_BYTES = 10_000_000
_MOST_TITLE_ROWS = 20
_DECIMAL_MARK = {",": ".", ";": ",", "\t": None}
"""The mark that goes with each separator. The other is accepted where it can't mean thousands."""
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")

Row = list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header: Row
    rows: list[tuple[int, Row]]
    """Each with its line in the file. Cells are stripped, and empty rows and empty last cells are gone."""

    def number(self, text: str, place: str) -> Decimal:
        if not text:
            raise InputError(f"{place} is missing")
        if not is_number(text):
            raise InputError(f"{place} is {text!r:.40}, which is not a plain number")
        if (match := _MAYBE_THOUSANDS.fullmatch(text)) and match[1] != _DECIMAL_MARK[self.separator]:
            raise InputError(
                f"{place} is {text!r}, which could be thousands or a decimal; "
                f"drop the {match[1]!r} or add a 0"
            )
        return Decimal(text.replace(",", "."))


def read_table(
    path: Path, is_header: Callable[[Row, Row], bool], expected: str, stray_quotes: bool = False
) -> Table:
    """The table under the first row that `is_header`, given that row and the next, accepts.

    With `stray_quotes`, a file that they make invalid has them closed at the end of their lines.
    """
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 10**6} MB")
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # one long cell must not fail the file
    for separator in _DECIMAL_MARK:
        rows = _rows(text, separator, path, strict=False)
        for position, (_, row) in enumerate(rows[:_MOST_TITLE_ROWS]):
            below = rows[position + 1 :]
            if is_header(row, below[0][1] if below else []):
                try:
                    _rows(text, separator, path, strict=True)  # an open quote swallows the rows after it
                except InputError:
                    if not stray_quotes:
                        raise
                    below = _rows(_with_quotes_closed(text), separator, path, strict=False)[position + 1 :]
                return Table(path, separator, row, below)
    raise InputError(f"{path}: found no header; expected {expected}")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())


def is_number(cell: str) -> bool:
    return len(cell) <= 40 and _NUMBER.fullmatch(cell) is not None


def _with_quotes_closed(text: str) -> str:
    return "\n".join(line + '"' * (line.count('"') % 2) for line in text.split("\n"))


def _rows(text: str, separator: str, path: Path, strict: bool) -> list[tuple[int, Row]]:
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            row = [cell.strip() for cell in cells]
            while row and not row[-1]:
                row.pop()
            if row:
                rows.append((line, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not CSV, perhaps for a stray quote: {error}") from error
    margin = min((next(n for n, cell in enumerate(row) if cell) for _, row in rows), default=0)
    return [(line, row[margin:]) for line, row in rows]
