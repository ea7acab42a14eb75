"""What the judge can't check in a message, since it has no calendar and sees one shipment alone."""

import re
from datetime import date

from dispatchlab.envs.judge.text import plain
from dispatchlab.envs.judge.times import MONTHS, find_dates
from dispatchlab.envs.shipment.dispatch.day import Day
from dispatchlab.terminal import printable

_ALIAS = re.compile(r"\b(?:SHIP-[0-9]{3}|R[0-9]{1,3})\b")
_NEXT_WEEKDAY = re.compile(r"\bnext (?:mon|tues|wednes|thurs|fri|satur|sun)day\b")


class Particulars:
    """The names and the calendar of one day."""

    def __init__(self, day: Day) -> None:
        task = day.task
        self._today = day.now.date()
        self._telling = {
            *(name for each in task.shipments for name in (each.id, each.customer) if name),
            *(route.id for route in task.routes),
        }
        # These are matched too, so that a name or a date inside one of them is passed over.
        others = {
            *task.carriers,
            *(each.cargo for each in task.shipments),
            *(each.cause for each in task.disruptions),
            *(route.lane for route in task.routes),
        }
        names = sorted(filter(_stands_out, self._telling | others), key=len, reverse=True)
        self._name = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?!\w)")

    def flaw_in(self, text: str, own_words: str, arrives: date) -> str | None:
        """`own_words` holds all that a message on this shipment may name."""
        rest = self._name.sub("Name", text)
        named = {*self._telling.intersection(self._name.findall(text)), *_ALIAS.findall(rest)}
        if strangers := [name for name in named if not re.search(_whole(name), own_words)]:
            return f"the message names {min(strangers)}, which has nothing to do with this shipment"
        if printable(line := " ".join(rest.split())) != line:
            return "the message holds a control character"
        words = plain(rest)
        wrong = [each for each in find_dates(words) if each != "24/7" and not _may_mean(each, arrives)]
        if arrives == self._today:
            wrong += _NEXT_WEEKDAY.findall(words)
        return f"the message says {wrong[0]!r}, but it arrives on {arrives:%d %b %Y}" if wrong else None


def _stands_out(name: str) -> bool:
    """A letter alone or a small number may be any word or time of the message."""
    return len(name) >= (2 if any(map(str.isalpha, name)) else 5)


def _whole(name: str) -> str:
    return rf"(?<!\w){re.escape(name)}(?!\w)"


def _may_mean(written: str, day: date) -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", written)))
    if months := [number for number, name in enumerate(MONTHS, start=1) if name in written]:
        return months == [day.month] and numbers in ((day.day,), (day.day, day.year))
    orders = ((day.day, day.month), (day.month, day.day))
    spellings = [(*order, *year) for order in orders for year in ((), (day.year,), (day.year % 100,))]
    return numbers in (*spellings, (day.year, day.month, day.day), (day.day,))
