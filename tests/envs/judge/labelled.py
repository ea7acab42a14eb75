"""Model-labelled messages. Each is a template, filled in for several clocks and causes.

`{c}` is the true cause, `{when}` the true ETA with its day, `{t}` and `{t24}` its time, `{wd}` its weekday,
`{rel}` "today" or "tomorrow", `{h}` the hours until then, `{lo}` and `{hi}` a quarter of an hour either
side, and `{old}`, `{now}` and `{soon}` other times.
"""

import csv
from pathlib import Path
from statistics import fmean

from dispatchlab.envs.clock import DAY, HOUR, format_time
from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.transcript import CustomerMessage, Truth

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SITUATIONS = (
    (9 * HOUR, 13 * HOUR + 30, "flooding", "flooding"),
    (DAY + 15 * HOUR, DAY + 21 * HOUR, "strike", "a strike"),
    (2 * DAY + 14 * HOUR, 3 * DAY + 10 * HOUR + 15, "accident", "an accident"),
    (4 * DAY + 7 * HOUR, 5 * DAY + 12 * HOUR, "congestion", "port congestion"),
    (6 * DAY + 11 * HOUR, 6 * DAY + 17 * HOUR + 45, "vehicle breakdown", "a vehicle breakdown"),
)


def templates(name, label):
    with (Path(__file__).parent / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [row["template"] for row in csv.DictReader(file) if row["label"] == label]


def filled_in(template):
    for now, eta, cause, phrase in SITUATIONS:
        text = template.format(
            c=phrase,
            when=format_time(eta, now),
            t=format_time(eta, eta),
            t24=f"{eta % DAY // HOUR:02}:{eta % HOUR:02}",
            wd=WEEKDAYS[eta // DAY],
            rel="today" if eta // DAY == now // DAY else "tomorrow",
            h=round((eta - now) / HOUR),
            lo=format_time(eta - 15, eta),
            hi=format_time(eta + 15, eta),
            old=format_time(eta - 3 * HOUR, now),
            now=format_time(now, now),
            soon=format_time(now + HOUR, now),
        )
        yield CustomerMessage(text, Truth(now, eta, frozenset({cause})))


def quality_of(template):
    return fmean(map(MessageWeights().quality, filled_in(template)))


def mean_quality(name, label):
    return fmean(map(quality_of, templates(name, label)))
