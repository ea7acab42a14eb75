"""How sure a mean is."""

from collections.abc import Sequence
from statistics import fmean, stdev


def t_interval(values: Sequence[float], least: float = 0.0, most: float = 1.0) -> tuple[float, float]:
    """Student's 95% interval for the mean, cut to the range that the values can take."""
    from scipy.special import stdtrit  # slow to import, and most commands never need it

    if len(values) < 2:
        return least, most
    margin = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5
    return max(least, fmean(values) - margin), min(most, fmean(values) + margin)
