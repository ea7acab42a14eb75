"""Excel workbooks, as rows of text."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import date, datetime, time, timedelta
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from dispatchlab.errors import InputError
from dispatchlab.files import write_bytes

MAX_UNPACKED_BYTES = 100_000_000
_WIDEST_COLUMN = 60


def read_workbook(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet, by its name.

    Dates and times come as ISO text, and a formula as its saved result. One that was never worked out comes
    as its own text, so that it is not taken for an empty cell.
    """
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB, the limit")
        sheets = _cells(path, results=False)
        if any(cell.data_type == "f" for rows in sheets.values() for row in rows for cell in row):
            for name, rows in _cells(path, results=True).items():
                for written, saved in zip(sheets[name], rows, strict=True):
                    written[:] = map(_result_or_formula, saved, written)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise
        cause = getattr(error, "strerror", None) or f"not an xlsx workbook ({error})"
        raise InputError(f"{path}: {cause}") from error
    return {name: [[_text(cell.value) for cell in row] for row in rows] for name, rows in sheets.items()}


def write_workbook(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write one sheet, in which no text is a formula."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    for row in [header, *rows]:
        sheet.append(
            [ILLEGAL_CHARACTERS_RE.sub(" ", each) if isinstance(each, str) else each for each in row]
        )
    for column in sheet.iter_cols():
        for cell in column:
            if isinstance(cell.value, str):
                cell.data_type = "s"
        column[0].font = Font(bold=True)
        width = max(len(_text(cell.value)) for cell in column) + 2
        sheet.column_dimensions[column[0].coordinate.removesuffix("1")].width = min(width, _WIDEST_COLUMN)
    sheet.freeze_panes = "A2"
    content = BytesIO()
    workbook.save(content)
    write_bytes(path, content.getvalue())


def _cells(path: Path, results: bool) -> dict[str, list[list[Any]]]:
    from openpyxl import load_workbook  # here, so that commands without a workbook start sooner

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions, which hold no data
        workbook: Any = load_workbook(path, read_only=True, data_only=results)
        with closing(workbook):
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly
            return {sheet.title: [list(row) for row in sheet.iter_rows()] for sheet in workbook.worksheets}


def _result_or_formula(saved: Any, written: Any) -> Any:
    return written if saved.value is None and saved.data_type == "n" else saved


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case float():
            return f"{value:.15g}"  # as many digits as a spreadsheet shows
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case datetime():
            return value.isoformat(" ", "seconds")
        case time():
            return value.isoformat("seconds")
        case date():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' if value < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)
