"""How sure a mean is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev


@dataclass(frozen=True)
class Mean:
    mean: float
    ci95: tuple[float, float]
    episodes: int


def t_interval(values: Sequence[float], least: float = 0.0, most: float = 1.0) -> tuple[float, float]:
    """Student's 95% interval for the mean, cut to the range that the values can take."""
    from scipy.special import stdtrit  # slow to import, and most commands never need it

    if len(values) < 2:
        return least, most
    margin = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5
    return max(least, fmean(values) - margin), min(most, fmean(values) + margin)


def mean_of(values: Sequence[float], least: float = 0.0, most: float = 1.0) -> Mean | None:
    """The mean with its interval, or `None` if there are no values."""
    return Mean(fmean(values), t_interval(values, least, most), len(values)) if values else None


def paired_gain(before: Mapping[str, float], after: Mapping[str, float], most: float = 1.0) -> Mean | None:
    """`after` less `before`, task by task, over the ids that both have. No gain or loss exceeds `most`."""
    return mean_of([after[key] - before[key] for key in after if key in before], -most, most)
