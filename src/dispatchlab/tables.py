"""Tables as spreadsheets save them: CSV files and xlsx workbooks."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from io import StringIO
from pathlib import Path

from dispatchlab.errors import InputError
from dispatchlab.files import read_text, write_text
from dispatchlab.workbooks import read_workbook, write_workbook

MAX_BYTES = 10_000_000
SUFFIXES = (".csv", ".xlsx")
_MOST_TITLE_ROWS = 20
_DECIMAL_MARK = {",": ".", ";": ",", "\t": None}
"""The mark that goes with each separator. The other is accepted where it can't mean thousands."""
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<mark>[.,' \u00a0\u202f\u2019])(?:\d{2,3}(?P=mark))*\d{3}(?:(?!(?P=mark))[.,]\d+)?",
    re.ASCII,
)
"""Groups of two are India's: 1,25,000."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = list[str]
IsHeader = Callable[[Row, Row], bool]


@dataclass(frozen=True)
class Table:
    """The text of a table's cells. A workbook's dates and times are in ISO form."""

    path: Path
    separator: str
    """A workbook has the comma's rules for numbers."""
    header: Row
    rows: list[tuple[int, Row]]
    """Each with its line in the file. Cells are stripped, and empty rows and empty last cells are gone."""
    other_sheets: tuple[str, ...] = ()
    """A workbook's sheets that hold something and were not read."""

    def place(self, line: int) -> str:
        """What to call a row in a message."""
        return f"{self.path}, {'row' if is_workbook(self.path) else 'line'} {line}"

    def number(self, text: str, place: str) -> Decimal:
        """The number in a cell. One that could be thousands or a decimal is refused."""
        if not text:
            raise InputError(f"{place} is missing")
        if text.startswith("="):
            raise InputError(
                f"{place} is the formula {text!r:.40}, with no result; save the file from a spreadsheet"
            )
        if not is_number(text):
            raise InputError(f"{place} is {text!r:.40}, which is not a plain number")
        if match := _MAYBE_THOUSANDS.fullmatch(text):
            if match[1] != _DECIMAL_MARK[self.separator]:
                raise InputError(
                    f"{place} is {text!r}, which could be thousands or a decimal; "
                    f"drop the {match[1]!r} or add a 0"
                )
        elif match := _GROUPED.fullmatch(text):
            text = text.replace(match["mark"], "")
        return Decimal(text.replace(",", "."))


def read_table(path: Path, is_header: IsHeader, expected: str, stray_quotes: bool = False) -> Table:
    """The table under the first row that `is_header`, given that row and the next, accepts.

    In a workbook, it is on the first sheet that has such a row. With `stray_quotes`, a CSV file that they
    make invalid has them closed at the end of their lines.
    """
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: {path.suffix} files can't be read; save it as .xlsx or CSV")
    table = _from_workbook(path, is_header) if is_workbook(path) else _from_csv(path, is_header, stray_quotes)
    if table is None:
        raise InputError(f"{path}: found no header; expected {expected}")
    return table


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV for a program to read, with every cell as it is."""
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a workbook or CSV, by the suffix, for a person to open.

    Text stays text. In CSV, which has no types, an apostrophe goes before text that would pass for a formula.
    """
    if is_workbook(path):
        write_workbook(path, header, rows)
        return
    text = StringIO()
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in [header, *rows])
    # Without a byte order mark, Excel reads UTF-8 as the local code page.
    write_text(path, text.getvalue() if text.getvalue().isascii() else "\ufeff" + text.getvalue())


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def is_number(cell: str) -> bool:
    return len(cell) <= 40 and bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _from_workbook(path: Path, is_header: IsHeader) -> Table | None:
    sheets = {name: _tidy(enumerate(rows, start=1)) for name, rows in read_workbook(path).items()}
    for name, rows in sheets.items():
        if (position := _header_position(rows, is_header)) is not None:
            others = tuple(other for other in sheets if other != name and sheets[other])
            return Table(path, ",", rows[position][1], rows[position + 1 :], others)
    return None


def _from_csv(path: Path, is_header: IsHeader, stray_quotes: bool) -> Table | None:
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # one long cell must not fail the file
    for separator in _DECIMAL_MARK:
        rows = _rows(text, separator, path, strict=False)
        if (position := _header_position(rows, is_header)) is None:
            continue
        header = rows[position][1]
        try:
            _rows(text, separator, path, strict=True)  # an open quote swallows the rows after it
        except InputError:
            if not stray_quotes:
                raise
            rows = _rows(_with_quotes_closed(text), separator, path, strict=False)
        return Table(path, separator, header, rows[position + 1 :])
    return None


def _header_position(rows: list[tuple[int, Row]], is_header: IsHeader) -> int | None:
    for position, (_, row) in enumerate(rows[:_MOST_TITLE_ROWS]):
        if is_header(row, rows[position + 1][1] if position + 1 < len(rows) else []):
            return position
    return None


def _with_quotes_closed(text: str) -> str:
    return "\n".join(line + '"' * (line.count('"') % 2) for line in text.split("\n"))


def _rows(text: str, separator: str, path: Path, strict: bool) -> list[tuple[int, Row]]:
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not CSV, perhaps for a stray quote: {error}") from error
    return _tidy(rows)


def _tidy(numbered: Iterable[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """Without padding, empty rows, empty last cells and an empty margin."""
    rows = []
    for line, cells in numbered:
        row = [cell.strip() for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append((line, row))
    margin = min((next(n for n, cell in enumerate(row) if cell) for _, row in rows), default=0)
    return [(line, row[margin:]) for line, row in rows]
