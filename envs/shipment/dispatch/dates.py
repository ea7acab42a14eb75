"""Dates and times as people write them."""

import re
from datetime import datetime, timedelta, timezone
from typing import Literal

from dateutil import parser

from dispatchlab.envs.clock import WEEKDAYS

DateOrder = Literal["dmy", "mdy"]

_EXAMPLE = "2026-12-29 18:30"
_DOTTED_TIME = re.compile(r"(?<![\d./:-])(\d\d?)\.(\d\d)(?=\s*(?:[ap]\.?m\.?)?$)", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(?:[a-z]+\W+)?\d{4}", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(?<![\d:])\d\d?[./ -]+\d\d?(?![\d:])")
_SERIAL = re.compile(r"\d{5}[.,]\d+")
_SERIAL_ZERO = datetime(1899, 12, 30)
_HRS = re.compile(r"(?<![\d:.])([012]\d)[:.]?([0-5]\d)\s*(?:hrs|hours)\b\.?", re.IGNORECASE)
_DURATION = re.compile(r"(?<![\d:])\d{1,3}\s*(?:hours?|hrs?|h(?:\d\d?m)?)\b", re.IGNORECASE)
_TWO_CLOCKS = re.compile(r"(?<![\d:T+])(\d\d?):(\d\d)(\s*(?:[-\u2013/ ]|to)\s*)(\d\d?):(\d\d)")
_DAYS_LATER = re.compile(r":\d\d\s*(?:[ap]m\s*)?\+\d$", re.IGNORECASE)
_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)\s*(?=[+-]\d)", re.IGNORECASE)
_WEEKDAY = re.compile(rf"\b({'|'.join(WEEKDAYS)})", re.IGNORECASE)
_INDIA = timedelta(hours=5, minutes=30)
# A part that the text lacks is taken from the default, so it differs between these two. Both are leap years.
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))


def read_time(text: str, near: datetime, order: DateOrder | None = None) -> datetime:
    """The moment that `text` names, to the minute.

    A time alone is on the day of `near`, and a date with no year is the one nearest to it.

    Raises:
        ValueError: with words that go on from "is 'x', which".
    """
    if _SERIAL.fullmatch(text):  # a spreadsheet's count of days
        return _to_the_minute(_SERIAL_ZERO + timedelta(days=float(text.replace(",", "."))))
    text = _DOTTED_TIME.sub(r"\1:\2", _HRS.sub(r"\1:\2", text))
    _refuse_lookalikes(text)
    # dateutil would take GMT+5:30 as POSIX does, for a zone west of Greenwich.
    moment = _unambiguous(_BEFORE_OFFSET.sub("", text), near, order)
    weekday = WEEKDAYS[moment.weekday()]
    if (named := _WEEKDAY.search(text)) and named[1].title() != weekday:
        raise ValueError(f"has the wrong weekday, since {moment:%Y-%m-%d} is a {moment:%A}")
    return moment


def _refuse_lookalikes(text: str) -> None:
    """dateutil would read each of these as some other moment."""
    if _DURATION.search(text):
        raise ValueError(f"is a length of time; give the moment, like {_EXAMPLE}")
    if _DAYS_LATER.search(text):
        raise ValueError(f"could end in a count of days or a time zone; write it like {_EXAMPLE}+01:00")
    if clocks := _TWO_CLOCKS.search(text):
        first, second = ((int(clocks[at]), int(clocks[at + 1])) for at in (1, 4))
        if clocks[3].lstrip() != "-" or second > first or clocks.start() == 0:
            raise ValueError("looks like a range; give one time, and write a time zone like -0500")


def _unambiguous(text: str, near: datetime, order: DateOrder | None) -> datetime:
    if _YEAR_FIRST.match(text):
        return _reading(text, near, day_first=False)
    if order or not _NUMERIC_DATE.search(text):
        return _reading(text, near, day_first=order != "mdy")
    first, second = _reading(text, near, day_first=True), _reading(text, near, day_first=False)
    if first != second:
        raise ValueError(
            f"could be {first.day} {first:%B} or {second.day} {second:%B}; "
            f"write it like {_EXAMPLE}, or pass --date-order dmy or mdy"
        )
    return first


def _reading(text: str, near: datetime, day_first: bool) -> datetime:
    try:
        one, other = (
            parser.parse(text, default=each, dayfirst=day_first, tzinfos=_zone) for each in _DEFAULTS
        )
        one.utcoffset()  # an impossible one is refused only here
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"is no date and time such as {_EXAMPLE}") from error
    if one.hour != other.hour:
        raise ValueError(f"has no time of day; write it like {_EXAMPLE}, or end the day at 23:59")
    if (one.date(), other.date()) == tuple(each.date() for each in _DEFAULTS):
        return _to_the_minute(datetime.combine(near.date(), one.timetz()))
    if (one.month, one.day) != (other.month, other.day):
        raise ValueError(f"lacks its day or month; write it like {_EXAMPLE}")
    if one.year != other.year:
        months_ahead = one.month - near.month
        try:
            one = one.replace(year=near.year - round(months_ahead / 12))
        except ValueError as error:
            raise ValueError("is no day of this year") from error
    return _to_the_minute(one)


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name == "IST":
        return timezone(_INDIA)
    if name:
        raise ValueError(f"unknown time zone {name}")
    return None


def _to_the_minute(moment: datetime) -> datetime:
    try:
        return (moment + timedelta(seconds=30)).replace(second=0, microsecond=0)
    except OverflowError as error:
        raise ValueError("is the end of the calendar") from error
