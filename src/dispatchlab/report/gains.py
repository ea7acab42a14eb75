"""The difference between two sets of val scores, and whether it is more than chance."""

from dataclasses import dataclass
from math import inf
from typing import Literal

from dispatchlab.intervals import paired_gain
from dispatchlab.report.reading import RunRecord
from dispatchlab.stage import Stage

Direction = Literal["up", "down", "none", "unclear"]


@dataclass(frozen=True)
class Gain:
    mean: float
    ci95: tuple[float, float] | None
    """Paired by task, or `None` where the episodes can't be paired."""

    @property
    def direction(self) -> Direction:
        """`none` means that no task's score changed, and `unclear` that the interval holds 0."""
        if self.ci95 is None:
            return "unclear"
        low, high = (round(end, 9) for end in self.ci95)
        if low == high == 0:
            return "none"
        if low > 0:
            return "up"
        return "down" if high < 0 else "unclear"

    @property
    def brief(self) -> str:
        """For a table, whose heading says what the interval is."""
        return "no change" if self.direction == "none" else str(self).replace("95% interval ", "")

    def __str__(self) -> str:
        if self.ci95 is None:
            return f"{self.mean:+z.2f} (no interval)"
        low, high = self.ci95
        return f"{self.mean:+z.2f} (95% interval {_end(low)} to {_end(high)})"


def _end(value: float) -> str:
    """The verdict turns on which side of 0 an interval ends, so rounding may not hide that."""
    return f"{value:+.1g}" if 0 < abs(round(value, 9)) < 0.005 else f"{value:+z.2f}"


def stage_gain(run: RunRecord, label: str, before: Stage, after: Stage) -> Gain:
    """In score, between two stages that were both scored on `label`."""
    val = run.val(label)
    scores = [
        {key: each.score for key, each in run.episodes(stage, label).items()} for stage in (before, after)
    ]
    paired = paired_gain(scores[0], scores[1])
    whole = paired is not None and paired.episodes == val[after].episodes
    return Gain(val[after].score - val[before].score, paired.ci95 if paired and whole else None)


def reward_gain(run: RunRecord, label: str, before: Stage, after: Stage, reward: str) -> Gain | None:
    """In one reward, over the tasks where it applied both times."""
    values = [
        {
            key: each.rewards[reward]
            for key, each in run.episodes(stage, label).items()
            if reward in each.rewards
        }
        for stage in (before, after)
    ]
    paired = paired_gain(values[0], values[1], most=inf)
    return Gain(paired.mean, paired.ci95 if paired.episodes > 1 else None) if paired else None
