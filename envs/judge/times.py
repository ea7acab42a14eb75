"""Finds the times in a sentence, in the ways people write them, whatever they are the times of."""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dispatchlab.envs.clock import DAY, HOUR, WEEKDAYS
from dispatchlab.envs.judge.text import before

_NUMBER_WORDS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
)
_NUMBERS = {
    **{"half an": 0.5, "a couple of": 2, "an": 1, "a": 1, "fifteen": 15, "twenty": 20, "thirty": 30},
    **{"forty-five": 45, "forty five": 45, "forty": 40, "ninety": 90},
    **{word: number for number, word in enumerate(_NUMBER_WORDS, start=1)},
}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?"
)
_HOUR_WORD = "|".join(_NUMBER_WORDS)
_AMOUNT = rf"\d{{1,4}}(?:\.\d\d?)?|{'|'.join(map(re.escape, _NUMBERS))}"
_ROUGHLY = (
    r"(?:about|around|roughly|approximately|approx|just\ over|just\ under|under|another|the\ next|~)\ ?"
)
_DAY_PART = r"morning|afternoon|evening|night"
_TIME = re.compile(
    rf"""(?<!\w)(?<!\d[:.])(?:
        (?P<date>(?P<date_day>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<month>{_MONTH})(?:,?\ 20\d\d(?!\ ?h))?
          | (?P<month_first>{_MONTH})\ (?P<date_day_after>\d\d?)(?:st|nd|rd|th)?(?![:.]\d|\ [ap]m)
            (?:,?\ 20\d\d)?
          | \d\d?[/.-]\d\d?[/.-]20\d\d | 20\d\d-\d\d-\d\d | \d\d?/\d\d?(?:/\d\d)?(?![:.]\d|\ [ap]m)
          | the\ \d\d?(?:st|nd|rd|th))
      | (?P<day>(?:the\ )?day\ after\ tomorrow|today|tonight|tomorrow|yesterday|this(?=\ (?:{_DAY_PART}))
          | (?:mon|tues|wednes|thurs|fri|satur|sun)day)
        (?:\ (?:early\ |late\ )?(?P<day_part>{_DAY_PART}))?(?!')
      | (?P<far>(?:next|last)\ (?:week|month|year)|never|ever|whenever|some\ ?day|any\ ?time\ after
          | (?:in|within)\ (?:a|a\ few|\d\d?|{_HOUR_WORD})\ (?:weeks?|months?|years?))
      | (?P<lead>(?:in|within|(?<!or\ )takes?|needs|another|or|(?<=eta\ )|(?<=eta:\ )|(?<=eta\ is\ ))
        \ ?(?:{_ROUGHLY})?)?
        (?:(?P<least>{_AMOUNT})(?:\ ?-\ ?|\ to\ |\ or\ ))?
        (?P<amount>{_AMOUNT})(?P<and_half>\ and\ a\ half)?(?:\ more)?\ ?
        (?<![012]\d[0-5]\d\ )(?<![012]\d[0-5]\d)(?P<unit>days?|hours?|hrs?|h|minutes?|mins?)
        (?:(?P<and_half_after>\ and\ a\ half)|\ ?(?:and\ )?(?P<minutes>\d\d?)\ ?(?:minutes?|mins?|m))?
        (?(lead)|\ (?:from\ now|away|out|to\ go))
      | (?P<noon>(?:12\ )?(?:noon|midday|midnight))
      | (?P<military>(?:[01]\d|2[0-3])[0-5]\d)
        (?:\ ?(?:hrs|hours|h|ist)|(?<=(?:at|by)\ \d{{4}})|(?<=eta\ \d{{4}}))
      | (?:(?P<fraction>half\ past|quarter\ past|quarter\ to)\ )?
        (?P<hour>[01]?\d|2[0-3]|{_HOUR_WORD})
        (?:(?P<separator>[:.h])(?P<minute>[0-5]\d)(?::00)?|[ -](?P<minute_word>fifteen|thirty|forty[ -]five))?
        (?P<suffix>\ o'?clock|\ ?hrs|-?ish)?
        (?:\ ?(?P<half>[ap]m|in\ the\ (?:{_DAY_PART})|at\ night)(?:-?ish)?)?
    )(?!\w)""",
    re.ASCII | re.VERBOSE,
)
# What may stand between a day and its clock time, on either side.
_DAY_THEN_CLOCK = re.compile(
    r"(?:[ ,:@~()-]|\b(?:at|by|around|about|approx(?:imately)?|roughly|before|between|from|some ?time|near"
    r"|no later than|not later than|close to|just|after|shortly|latest|a)\b)*"
)
_CLOCK_THEN_DAY = re.compile(r"(?:[ ,()-]|\b(?:ist|on|this|coming|local time|sharp|or so|later|early)\b)*")
_RANGE = re.compile(r" ?- ?| (?:to|till|until) ")
_CHANGE = re.compile(
    r"\b(?:mov|chang|revis|push|slip|shift|resched|updat|delay|postpon|brought|went|gone).* from $"
)
_BARE_HOUR_LEAD = re.compile(r"\b(?:at|by|around|about|before|until|till|eta:?) $")
_BARE_HOUR_END = re.compile(r"$|[,)](?!\d)| (?:on|or|and|instead|sharp|at the latest)\b")
_LIST_JOINT = re.compile(r" ?[,/-] ?| (?:to|or|and) ")
_OTHER_ZONE = re.compile(
    r"[ ,(]*(?:utc|gmt(?! ?\+ ?0?5:?30)|[ecmp][sd]t|bst|cest?|cet|jst|aest|sgt"
    r"|(?:new york|london|tokyo|sydney|dubai|singapore|pacific|eastern|central|us|uk|mars|martian) time)\b"
)
_WEEK_OFF = re.compile(r" (?:(?:of )?next (?:week|month|year)|last (?:week|month|year))\b")


@dataclass(frozen=True)
class Time:
    """A day, a clock time, both, or a while from now. With none of these, it is too loose to be checked."""

    start: int
    end: int
    """Where it stands in its sentence."""
    day: str | None = None
    clock: tuple[int, ...] = ()
    """Minutes since midnight: "6:30" has two readings, and "06:30" and "6:30pm" have one."""
    from_now: int | None = None
    width: int = 0
    """Of a range, in minutes. `clock` and `from_now` are then its middle."""
    impossible: bool = False

    @property
    def day_only(self) -> bool:
        return self.day is not None and not self.clock

    def moments(self, now: int, near: int) -> list[int]:
        """What it may mean when it is said at `now`. A day alone means its start."""
        if self.from_now is not None:
            return [now + self.from_now]
        if self.day is not None:
            return [_midnight(self.day, now, near) + minutes for minutes in self.clock or (0,)]
        today = now - now % DAY
        return [at for minutes in self.clock for at in (today + minutes, now + (minutes - now) % DAY)]


def find_times(sentence: str) -> list[Time]:
    """In order, with each range and each day and its clock time as one."""
    matches = list(_TIME.finditer(sentence))
    return list(_join_days(sentence, list(_join_ranges(matches))))


def find_dates(text: str) -> list[str]:
    """As they are written, for a reader that has a calendar to hold them against."""
    return [match["date"] for match in _TIME.finditer(text) if match["date"]]


def _midnight(day: str, now: int, near: int) -> int:
    """The start of the named day. A weekday is the coming one, or a later one if `near` is that far off."""
    today = now // DAY
    if day.endswith("after tomorrow"):
        return (today + 2) * DAY
    ahead = {"yesterday": -1, "today": 0, "tonight": 0, "this": 0, "tomorrow": 1}.get(day)
    if ahead is None:
        ahead = (WEEKDAYS.index(day[:3].title()) - today) % 7
        ahead += max(0, near // DAY - today - ahead) // 7 * 7
    return (today + ahead) * DAY


def _number(text: str) -> float:
    return _NUMBERS.get(text) or float(text)


def _join_ranges(matches: list[re.Match[str]]) -> Iterator[Time]:
    taken = -1
    for index, match in enumerate(matches):
        if index == taken:
            continue
        following = matches[index + 1] if index + 1 < len(matches) else None
        if following and _is_range(match, following):
            taken = index + 1
            yield _range(match, following)
        elif not match["hour"] or _is_clock(match, following):
            yield _read(match)


def _is_clock(match: re.Match[str], following: re.Match[str] | None) -> bool:
    """A number such as "6" or "6.30" is a time only among the right words."""
    if match["half"] or match["fraction"] or match["separator"] in (":", "h"):
        return True
    if match["suffix"] and (match["minute"] or "hrs" not in match["suffix"]):
        return True
    sentence = match.string
    if following and following["hour"] and _LIST_JOINT.fullmatch(sentence, match.end(), following.start()):
        in_a_name = sentence[match.start() - 1 : match.start()] == "-"
        return bool(following["half"] or following["suffix"]) and not in_a_name
    before_a_day = bool(following and following["day"] and following.start() == match.end() + 1)
    ends = before_a_day or bool(_BARE_HOUR_END.match(sentence, match.end()))
    if match["minute"] and _number(match["hour"]) > 12:
        return ends
    if before_a_day and following and (following["day_part"] or following["day"] == "tonight"):
        return True
    return ends and bool(_BARE_HOUR_LEAD.search(before(match)))


def _is_range(first: re.Match[str], second: re.Match[str]) -> bool:
    if not (_clock(first) and _clock(second)) or (second["hour"] and not _is_clock(second, None)):
        return False
    gap = first.string[first.end() : second.start()]
    lead = before(first)
    if gap == " and ":
        return lead.endswith("between ")
    # "Moved from 5pm to 6pm" is a change and no range, so these are left apart for the sentence to decide.
    changed = gap == " to " and bool(_CHANGE.search(lead))
    return bool(_RANGE.fullmatch(gap)) and not changed and not lead.endswith("-")


def _range(first: re.Match[str], second: re.Match[str]) -> Time:
    spans = [((end - start) % DAY, start) for start in _clock(first) for end in _clock(second)]
    width = min(spans)[0]
    middles = tuple(start + width // 2 for span, start in spans if span == width)
    return Time(first.start(), second.end(), clock=middles, width=width)


def _read(match: re.Match[str]) -> Time:
    start, end = match.span()
    if match["date"]:
        return Time(start, end, day="date", impossible=not _date_exists(match))
    if match["amount"]:
        unit = {"d": DAY, "h": HOUR, "m": 1}[match["unit"][0]]
        half = 0.5 if match["and_half"] or match["and_half_after"] else 0
        most = round((_number(match["amount"]) + half) * unit) + int(match["minutes"] or 0)
        least = round(_number(match["least"]) * unit) if match["least"] else most
        return Time(start, end, from_now=(least + most) // 2, width=abs(most - least))
    return Time(start, end, day=match["day"], clock=_clock(match))


def _date_exists(match: re.Match[str]) -> bool:
    month = match["month"] or match["month_first"]
    if month is None:
        return True
    _, length = calendar.monthrange(2000, MONTHS.index(month[:3]) + 1)  # a leap year
    return 1 <= int(match["date_day"] or match["date_day_after"]) <= length


def _clock(match: re.Match[str]) -> tuple[int, ...]:
    if match["noon"]:
        return (DAY,) if "midnight" in match["noon"] else (12 * HOUR,)
    if digits := match["military"]:
        return (int(digits[:2]) * HOUR + int(digits[2:]),)
    if not match["hour"]:
        return ()
    hour, half = int(_number(match["hour"])), match["half"] or ""
    minute = int(_number(match["minute"] or match["minute_word"] or "0"))
    minute += {"half past": 30, "quarter past": 15, "quarter to": -15}.get(match["fraction"], 0)
    if hour > 12 or (not half and match["hour"].startswith("0")):
        return (hour * HOUR + minute,)
    morning = hour % 12 * HOUR + minute
    if not half or "night" in half:
        return (morning, morning + 12 * HOUR)
    return (morning,) if half == "am" or "morning" in half else (morning + 12 * HOUR,)


def _join_days(sentence: str, times: list[Time]) -> Iterator[Time]:
    joined: list[Time] = []
    for time in times:
        both = _join(sentence, joined[-1], time) if joined else None
        if both:
            joined[-1] = both
        else:
            joined.append(time)
    for time in joined:
        if _OTHER_ZONE.match(sentence, time.end) or _WEEK_OFF.match(sentence, time.end):
            yield Time(time.start, time.end)
        elif time.day != "date":
            yield _settle_half_of_day(time, sentence[time.start : time.end])
        elif time.clock or time.impossible:
            # A task has weekdays and no calendar, so a date that exists says nothing.
            yield replace(time, day=None)


def _join(sentence: str, first: Time, second: Time) -> Time | None:
    gap = sentence[first.end : second.start]
    days = [day for day in (first.day, second.day) if day and day != "date"]
    if first.day_only and second.clock:
        fits = _DAY_THEN_CLOCK.fullmatch(gap)
    elif (first.day or first.clock) and second.day_only:
        fits = _CLOCK_THEN_DAY.fullmatch(gap)
    else:
        return None
    # Two names of one day, as in "tomorrow (Tuesday)", join. Two weekdays are a list.
    if not fits or (
        len(days) == 2 and days[0].endswith("day") and days[1].endswith("day") and "today" not in days
    ):
        return None
    return Time(
        first.start,
        second.end,
        day=days[0] if days else "date",
        clock=first.clock or second.clock,
        width=first.width or second.width,
        impossible=first.impossible or second.impossible,
    )


def _settle_half_of_day(time: Time, words: str) -> Time:
    if len(time.clock) == 2 and "morning" in words:
        return replace(time, clock=time.clock[:1])
    if len(time.clock) == 2 and ("afternoon" in words or "evening" in words):
        return replace(time, clock=time.clock[1:])
    if "night" in words:
        # The small hours of "tonight" belong to the next day.
        late = [minutes + DAY if minutes < 5 * HOUR else minutes for minutes in time.clock]
        return replace(time, clock=(*time.clock, *late))
    return time
