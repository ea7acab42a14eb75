"""The time of day. A moment is a count of minutes since a Monday's midnight."""

HOUR = 60
DAY = 24 * HOUR
ETA_TOLERANCE = 30
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def format_time(moment: int, now: int | None = None) -> str:
    """`6:30pm`, with the weekday in front unless it falls on the day of `now`."""
    hour, minute = divmod(moment % DAY, HOUR)
    clock = f"{hour % 12 or 12}{f':{minute:02}' if minute else ''}{'am' if hour < 12 else 'pm'}"
    today = now is not None and moment // DAY == now // DAY
    return clock if today else f"{WEEKDAYS[moment // DAY % 7]} {clock}"


def format_hours(minutes: int) -> str:
    return f"{round(minutes / HOUR, 2):g}h"
