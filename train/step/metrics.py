"""What a step's groups say of the run, and when a phase has stopped teaching."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from accelerate.utils import gather_object

from dispatchlab.config import Phase
from dispatchlab.envs import Fault
from dispatchlab.envs.base import own_faults
from dispatchlab.train.step.rollout import Group

_SOLVED_SCORE = 0.9


def step_metrics(groups: Sequence[Group]) -> dict[str, float]:
    """Means over all processes: in all, and by environment and tier."""
    values = defaultdict(list)
    for key, value in gather_object([figure for group in groups for figure in _figures(group)]):
        values[key].append(value)
    return {key: fmean(each) for key, each in values.items()}


def _figures(group: Group) -> Iterator[tuple[str, float]]:
    yield "tied_groups", group.tied
    for rollout in group.rollouts:
        facts = rollout.transcript.facts
        yield "score", facts.outcome.score
        yield "cut_off", rollout.cut_off
        for fault in (*Fault, *own_faults(group.problem.environment)):
            yield f"faults/{fault}", facts.faults.count(fault)
        for name, value in {"score": facts.outcome.score, **rollout.rewards}.items():
            yield f"{group.kind}/{name}", value


def tie_advice(history: Sequence[Mapping[str, Any]], phase: Phase) -> str | None:
    """Why the phase should end, if its last `max_tied_steps` steps all had nothing to learn from."""
    steps = [row for row in history if "tied_groups" in row][-phase.max_tied_steps :]
    if len(steps) < phase.max_tied_steps or any(row["tied_groups"] < 1 for row in steps):
        return None
    score = fmean(row["score"] for row in steps)
    tied = f"Every group had equal rewards for {len(steps)} steps, at a score of {score:.2f}"
    if score >= _SOLVED_SCORE:
        return f"{tied}: these tasks are solved. Move on to harder ones, or raise the temperature."
    return f"{tied}: the model never succeeds. Try a longer warm start, easier tasks or a higher temperature."
