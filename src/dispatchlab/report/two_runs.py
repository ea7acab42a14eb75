"""The report that compares two runs, A and B, task by task."""

from dataclasses import dataclass
from functools import partial
from statistics import fmean

from dispatchlab.errors import InputError
from dispatchlab.intervals import paired_gain
from dispatchlab.report.charts import draw_pairs, draw_val, picture
from dispatchlab.report.gains import Gain
from dispatchlab.report.reading import RunRecord, ValEpisode
from dispatchlab.report.review import reasons_for
from dispatchlab.report.settings import differing_settings, machines, stage_summaries
from dispatchlab.report.templates import fill

_LEVEL = 0.005
"""Scores this close look the same at two decimals."""
_MOST_EXPLAINED = 10
_HEADLINES = {
    "up": "B is better",
    "down": "A is better",
    "none": "A and B are level",
    "unclear": "No clear winner",
}


@dataclass(frozen=True)
class TaskPair:
    a: ValEpisode
    b: ValEpisode

    @property
    def difference(self) -> float:
        return self.b.score - self.a.score


@dataclass(frozen=True)
class TierComparison:
    label: str
    scores: tuple[float, float]
    """Over the `pairs`, or over each run's own tasks where there are none."""
    pairs: list[TaskPair]
    """The tasks that both runs played, the largest difference first."""
    unpaired: int
    """The episodes whose task the other run didn't play."""
    gain: Gain
    """B minus A."""

    @property
    def headline(self) -> str:
        return _HEADLINES[self.gain.direction] if self.pairs else "No task in common"

    @property
    def wins(self) -> tuple[int, int]:
        differences = [pair.difference for pair in self.pairs]
        return sum(each <= -_LEVEL for each in differences), sum(each >= _LEVEL for each in differences)


def compare_runs(a: RunRecord, b: RunRecord) -> list[TierComparison]:
    """The last finished stage of each, on each kind of val task that both were scored on."""
    for run in (a, b):
        if not run.results:
            raise InputError(f"{run.folder.path}: no stage has finished yet, so there is no score to compare")
    ours, theirs = (run.results[max(run.results)].val for run in (a, b))
    return [_compare_tier(a, b, label) for label in ours if label in theirs]


def _compare_tier(a: RunRecord, b: RunRecord, label: str) -> TierComparison:
    ours, theirs = (run.episodes(max(run.results), label) for run in (a, b))
    pairs = [TaskPair(ours[key], theirs[key]) for key in ours if key in theirs]
    pairs = [pair for pair in pairs if _same_problem(a, b, pair)]
    pairs.sort(key=lambda pair: -abs(pair.difference))
    paired = paired_gain(
        {each.a.id: each.a.score for each in pairs}, {each.b.id: each.b.score for each in pairs}
    )
    if pairs:
        first, second = fmean(each.a.score for each in pairs), fmean(each.b.score for each in pairs)
    else:
        first, second = (run.results[max(run.results)].val[label].score for run in (a, b))
    gain = Gain(second - first, paired.ci95 if paired else None)
    return TierComparison(label, (first, second), pairs, len(ours) + len(theirs) - 2 * len(pairs), gain)


def _same_problem(a: RunRecord, b: RunRecord, pair: TaskPair) -> bool:
    """Two files may use one id for different tasks, so the id decides only if a task is no longer stored."""
    ours, theirs = a.problem(pair.a), b.problem(pair.b)
    return ours is None or theirs is None or ours.task == theirs.task


def render_comparison(a: RunRecord, b: RunRecord) -> str:
    """The whole page, which needs no network and runs no script."""
    tiers, runs = compare_runs(a, b), {"A": a, "B": b}
    compared = {tier.label for tier in tiers}
    return fill(
        "comparison.html",
        runs=runs,
        tiers=tiers,
        uncompared={
            name: [each for each in run.labels if each not in compared] for name, run in runs.items()
        },
        charts={tier.label: _charts(runs, tier) for tier in tiers},
        reasons={tier.label: _reasons(a, b, tier) for tier in tiers},
        missing=[f"In {name}, {note}" for name, run in runs.items() for note in run.missing],
        differences=differing_settings(a, b),
        summaries={name: stage_summaries(run) for name, run in runs.items()},
        machines={name: machines(run) for name, run in runs.items()},
    )


def _charts(runs: dict[str, RunRecord], tier: TierComparison) -> dict[str, str]:
    charts = {"Val score by stage": picture(partial(draw_val, label=tier.label, runs=runs, baselines={}))}
    if any(tier.wins):
        points = [(pair.a.score, pair.b.score) for pair in tier.pairs]
        charts["The two scores of each task"] = picture(partial(draw_pairs, pairs=points))
    return charts


def _reasons(a: RunRecord, b: RunRecord, tier: TierComparison) -> dict[str, list[str]]:
    """Why the worse run lost its points, by task, where the two differ most."""
    return {
        pair.a.id: reasons_for(a, pair.a) if pair.difference > 0 else reasons_for(b, pair.b)
        for pair in tier.pairs[:_MOST_EXPLAINED]
        if abs(pair.difference) >= _LEVEL
    }
