"""Times as people write them. A moment is a count of minutes since a Monday's midnight."""

import re
from collections.abc import Iterator

HOUR = 60
DAY = 24 * HOUR
ETA_TOLERANCE = 30
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_FLAGS = re.IGNORECASE | re.ASCII  # without ASCII, look-alike letters would match and then miss the tables
_NUMBER_WORDS = (
    *("one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
)
_NUMBERS = {"half an": 0.5, "an": 1, "a": 1} | {word: n for n, word in enumerate(_NUMBER_WORDS, start=1)}
# A short weekday needs its capital: "sun", "sat" and "wed" are also plain words.
_DAY = (
    r"\b(?:today|tomorrow|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?-i:Mon|Tues?|Wed|Thu(?:rs)?|Fri|Sat|Sun))\b(?!')"
)
_CLOCK = re.compile(
    rf"""
    (?:(?P<day_before>{_DAY})(?:\ (?:morning|afternoon|evening|night))?[,.]?\ (?:(?:at|by|around|before)\ )?)?
    (?<!\w)(?<!\d[:.])(?:
        (?P<word>noon|midday|midnight)
      | (?P<hour>[01]?\d|2[0-3])(?:[:.](?P<minute>[0-5]\d)(?::00)?)?(?:\ o'clock)?\ ?
        (?P<half>[ap]\.?m\b\.?|(?:in\ the|this)\ (?:morning|afternoon|evening)|tonight|at\ night)
      | (?P<bare_hour>[01]?\d|2[0-3])
        (?:(?:[:h]|(?<=1[3-9]|2[0-3])\.(?!\d\d\ ?h)|(?=\d\d\ ?hrs))
           (?P<bare_minute>[0-5]\d)(?::00)?(?:\ ?hrs)?|\ o'clock)
    )(?!\w)
    (?:(?:\ IST)?,?\ (?:on\ )?(?P<day_after>{_DAY}))?
    """,
    _FLAGS | re.VERBOSE,
)
_AMOUNT = rf"\d{{1,4}}(?:\.\d\d?)?|{'|'.join(_NUMBERS)}"
_DURATION = (
    rf"(?P<amount>{_AMOUNT})(?P<and_half> and a half)? ?(?P<unit>days?|hours?|hrs?|h|minutes?|mins?)(?![a-z])"
    r"(?: ?(?:and )?(?P<minutes>\d\d?) ?(?:minutes?|mins?|m)\b)?"
)
_FROM_NOW = re.compile(
    r"\b(?P<lead>(?:in|within|eta(?::| is)?) (?:(?:about|around|roughly|approximately|another|the next) )?)?"
    rf"{_DURATION}(?(lead)| from now)",
    _FLAGS,
)
# These hold something that looks like one time, and yet name several or none.
_NO_SINGLE_TIME = re.compile(
    r"(?<![\w:.-])(?:2[0-3]|1?\d) ?(?:[-\u2013/,]|to|or|and) ?\d\d?(?:[:.]\d\d)? ?(?:[ap]\.?m\b|o'clock)"
    r"|\b(?:hours?|hrs?)(?:,| or| to) \d+ ?(?:hours?|hrs?)\b"
    r"|(?:\bnot|n't) (?:arrive|be delivered|be there) (?:by|at|in) (?:\d|noon)"
    r"|[ap]\.?m\.? (?:yesterday|next week)",
    _FLAGS,
)


def format_time(moment: int, now: int | None = None) -> str:
    """`6:30pm`, with the weekday in front unless it falls on the day of `now`."""
    hour, minute = divmod(moment % DAY, HOUR)
    clock = f"{hour % 12 or 12}{f':{minute:02}' if minute else ''}{'am' if hour < 12 else 'pm'}"
    today = now is not None and moment // DAY == now // DAY
    return clock if today else f"{WEEKDAYS[moment // DAY % 7]} {clock}"


def format_hours(minutes: int) -> str:
    return f"{round(minutes / HOUR, 2):g}h"


def check_eta(text: str, now: int, eta: int) -> bool | None:
    """Whether the one time that `text` names is the ETA. `None` if it names none, or several."""
    if _NO_SINGLE_TIME.search(text):
        return None
    claims = {_read_clock(match, now, eta) for match in _CLOCK.finditer(text)} | set(_from_now(text, now))
    if claims:
        return abs(claims.pop() - eta) <= ETA_TOLERANCE if len(claims) == 1 else None
    days = {_midnight(word, now, eta) for word in re.findall(_DAY, text, _FLAGS)}
    if len(days) == 1 and eta - now >= DAY:
        return days.pop() == eta - eta % DAY
    return None


def _midnight(day: str, now: int, eta: int) -> int:
    """The start of the named day. A weekday is the coming one, or a later one if the ETA is that far off."""
    today = now // DAY
    ahead = {"today": 0, "tomorrow": 1}.get(day.lower())
    if ahead is None:
        ahead = (WEEKDAYS.index(day[:3].title()) - today) % 7
        ahead += max(0, eta // DAY - today - ahead) // 7 * 7
    return (today + ahead) * DAY


def _times_of_day(match: re.Match[str]) -> list[int]:
    """What a clock time may mean: "6:30" has two readings, "06:30" and "6:30pm" have one."""
    if word := match["word"]:
        return [DAY if word.lower() == "midnight" else 12 * HOUR]
    digits = match["hour"] or match["bare_hour"]
    hour, minute = int(digits), int(match["minute"] or match["bare_minute"] or 0)
    half = (match["half"] or "").lower()
    if hour > 12 or (not half and digits.startswith("0")):
        return [hour * HOUR + minute]
    morning = hour % 12 * HOUR + minute
    if not half or "night" in half:
        return [morning, morning + 12 * HOUR]
    return [morning if half.startswith(("am", "a.")) or "morning" in half else morning + 12 * HOUR]


def _read_clock(match: re.Match[str], now: int, eta: int) -> int:
    times = _times_of_day(match)
    if day := match["day_before"] or match["day_after"]:
        readings = [_midnight(day, now, eta) + time for time in times]
    else:
        readings = [now + (time - now) % DAY for time in times]
    return min(readings, key=lambda reading: abs(reading - eta))


def _from_now(text: str, now: int) -> Iterator[int]:
    for match in _FROM_NOW.finditer(text):
        amount = _NUMBERS.get(match["amount"].lower()) or float(match["amount"])
        unit = {"d": DAY, "h": HOUR, "m": 1}[match["unit"][0].lower()]
        yield now + round((amount + 0.5 * bool(match["and_half"])) * unit) + int(match["minutes"] or 0)
