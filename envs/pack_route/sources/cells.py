"""The units and the times of day in a user's tables."""

import re
from decimal import Decimal
from math import ceil, floor
from unicodedata import normalize

from dispatchlab.envs.pack_route.schedule import clock
from dispatchlab.envs.pack_route.task import MAX_AMOUNT, MAX_LEG_S
from dispatchlab.sheets import Entry, Sheet

Units = dict[str, Decimal]
DAY_S = 24 * 3600


def _units(worths: dict[str, str]) -> Units:
    return {unit: Decimal(worth) for spellings, worth in worths.items() for unit in spellings.split()}


DECILITRES = _units(
    {"l litres liters ltr": "10", "m3 cbm": "10000", "dl": "1", "cm3": "0.01", "ft3 cuft cft": "283.16846592"}
)
GRAMS = _units(
    {"kg kgs kilos kilograms": "1000", "g grams": "1", "t tonnes": "1000000", "lb lbs pounds": "453.59237"}
)
SECONDS = _units({"min mins minutes": "60", "s sec secs seconds": "1", "h hr hrs hours": "3600"})

_TIME_OF_DAY = re.compile(
    r"(?:(?P<date>\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4})[ T]+)?"
    r"(?P<hours>\d{1,3})(?:[:h](?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?:\.0+)?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE | re.ASCII,
)
_DOT_BEFORE_MINUTES = re.compile(r"\.(?=[0-5]\d\s*[ap])", re.IGNORECASE)
"""As in 9.30 am. Alone, 9.30 could be a decimal."""
_UNTIL = re.compile(r"\s*(?:-|\u2013|\u2014|\bto\b)\s*", re.IGNORECASE)


def name_key(name: str) -> str:
    """Names that differ only in case or spacing are the same."""
    return " ".join(normalize("NFC", name).casefold().split())


def without_totals(sheet: Sheet) -> list[Entry]:
    """A row of sums is a fault, since it would pass for a very large van or order.

    One with a stop or an address of its own is an order that happens to have such a name.
    """
    entries = []
    for entry in sheet.entries:
        first = next(filter(None, entry.cells))
        placed = {entry.text("stop"), entry.text("address")} - {"", first}
        if name_key(first).rstrip(":") in ("total", "totals", "grand total", "sum") and not placed:
            entry.faults.add(f"{entry.place()}: looks like a row of totals; remove it")
        else:
            entries.append(entry)
    return entries


def name_in(entry: Entry, field: str) -> str:
    """On one line, as a prompt needs it."""
    name = " ".join(entry.text(field).split())
    if len(name) > 200 or re.search(r"[\x00-\x1f\x7f]", name):
        entry.fault(field, "must be a name of at most 200 characters, with no control character")
    return name


def amount_in(entry: Entry, field: str, limit: bool, rounded: list[str], name: str) -> int | None:
    """A limit is rounded down and a load up, so that no valid plan overloads a van. `rounded` is told."""
    if field in entry.matches and not entry.text(field):
        entry.fault(field, "is missing")
    if (exact := entry.number(field)) is None:
        return None
    if abs(exact) <= MAX_AMOUNT:
        exact = round(exact, 6) or exact  # a program may write 79.4 as 79.400000000000006
    whole = floor(exact) if limit else ceil(exact)
    if exact < 0 or (limit and whole == 0):
        entry.fault(field, f"must be above 0, not {entry.text(field)}")
    elif exact > MAX_AMOUNT:
        entry.fault(field, f"is too large ({entry.text(field)})")
    else:
        if whole != exact:
            rounded.append(name)
        return whole
    return None


def count_in(entry: Entry, field: str, most: int) -> int:
    """1 if the cell is empty."""
    count = entry.number(field)
    if count is not None and not (1 <= count <= most and count % 1 == 0):
        entry.fault(field, f"must be a whole number from 1 to {most}, not {entry.text(field)}")
        return 1
    return int(count or 1)


class DayClock:
    """Reads times of day as seconds since midnight. Any dates that come with them must all be the same."""

    def __init__(self) -> None:
        self._date: str | None = None

    def time(self, text: str) -> int:
        text = _DOT_BEFORE_MINUTES.sub(":", normalize("NFKC", text))
        match = _TIME_OF_DAY.fullmatch("12:00" if text.lower() == "noon" else text)
        if not match or (not match["minutes"] and int(match["hours"]) > 24):
            raise ValueError("is no time of day, such as 14:00 or 2:00 pm")
        hours = int(match["hours"])
        if match["half"]:
            if not 1 <= hours <= 12:
                raise ValueError("is no time on a 12-hour clock")
            hours = hours % 12 + (12 if match["half"].lower() == "p" else 0)
        if match["date"]:
            self._date = self._date or match["date"]
            if match["date"] != self._date:
                raise ValueError(f"is not on {self._date}, like the times before it; a task is one day")
        if (
            seconds := hours * 3600 + int(match["minutes"] or 0) * 60 + int(match["seconds"] or 0)
        ) > MAX_LEG_S:
            raise ValueError("is more than a week after midnight")
        return seconds

    def span(self, text: str) -> tuple[int, int]:
        """Such as 09:00-11:00."""
        if len(ends := _UNTIL.split(text)) != 2:
            raise ValueError("is not two times of day, such as 09:00-11:00")
        if re.search("m", ends[1], re.IGNORECASE) and not re.search("m|noon", ends[0], re.IGNORECASE):
            raise ValueError("needs am or pm on both of its times")
        begins, until = map(self.time, ends)
        if until < begins:
            raise ValueError(f"ends before it starts{_later_end(begins, until)}")
        return begins, until

    def span_in(self, entry: Entry, field: str) -> tuple[int, int] | None:
        """From the column `field`, or from `field_start` and `field_end`, of which either may be empty."""
        start, end = f"{field}_start", f"{field}_end"
        if entry.text(field):
            if entry.text(start) or entry.text(end):
                entry.fault(field, "is given twice: in one cell, and as a start or an end")
            return entry.parsed(field, self.span)
        begins, until = entry.parsed(start, self.time), entry.parsed(end, self.time)
        if begins is not None and until is not None and until < begins:
            times = f"{entry.text(start)} to {entry.text(end)}"
            hint = _later_end(begins, until)
            entry.faults.add(f"{entry.place()}: the {field} ends before it starts ({times}){hint}")
            return None
        if begins is None and until is None:
            return None
        return begins or 0, MAX_LEG_S if until is None else until


def _later_end(begins: int, until: int) -> str:
    """How to write an end such as that of 9-5 or of 22:00-06:00."""
    if until < DAY_S // 2 and begins < until + DAY_S // 2:
        return f"; if it ends after noon, write {clock(until + DAY_S // 2)}"
    return f"; if it ends on the next day, write {clock(until + DAY_S)}"


def some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
