"""Several policies on the same tasks."""

from collections.abc import Mapping
from dataclasses import dataclass

from dispatchlab.evaluation import Evaluation
from dispatchlab.intervals import Mean, mean_of, paired_gain

__all__ = ["ALL_TIERS", "Mean", "Placing", "compare"]

ALL_TIERS = "all"


@dataclass(frozen=True)
class Placing:
    tier: str
    policy: str
    score: Mean | None
    """`None` if every request failed."""
    difference: Mean | None
    """From the first policy, task by task, over the tasks that both have a score for."""
    failed: int
    cut_off: int


def compare(evaluations: Mapping[str, Evaluation], tiers: Mapping[str, str]) -> list[Placing]:
    """`tiers` has each task's tier, by its id."""
    groups = {tier: [key for key in tiers if tiers[key] == tier] for tier in dict.fromkeys(tiers.values())}
    groups |= {ALL_TIERS: list(tiers)} if len(groups) > 1 else {}
    scores = {
        name: {each.task_id: each.facts.outcome.score for each in evaluation.transcripts}
        for name, evaluation in evaluations.items()
    }
    first, placings = next(iter(scores.values())), []
    for tier, ids in groups.items():
        for name, own in scores.items():
            played = {key: own[key] for key in ids if key in own}
            score = mean_of(list(played.values()))
            difference = None if own is first else paired_gain(first, played)
            cut_off = sum(key in evaluations[name].cut_off for key in played)
            placings.append(Placing(tier, name, score, difference, len(ids) - len(played), cut_off))
    return placings
