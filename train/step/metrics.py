"""What a step's groups say of the run."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from statistics import fmean

from accelerate.utils import gather_object

from dispatchlab.envs import Fault, Transcript
from dispatchlab.envs.base import own_faults
from dispatchlab.train.step.collect import Collected
from dispatchlab.train.step.rollout import Group, Rollout

Figures = Iterator[tuple[str, float]]


def step_metrics(collected: Collected) -> dict[str, float]:
    """Means over all processes: in all, by environment and tier, and by kind of reply."""
    figures = [
        *(figure for group in collected.groups for figure in _outcomes(group)),
        *(figure for group in collected.drawn for figure in _variety(group)),
        *(figure for transcript in collected.episodes for figure in _own_play(transcript)),
    ]
    values = defaultdict(list)
    for key, value in gather_object(figures):
        values[key].append(value)
    return {key: fmean(each) for key, each in values.items()}


def _outcomes(group: Group) -> Figures:
    for rollout in group.rollouts:
        facts = rollout.transcript.facts
        yield "score", facts.outcome.score
        yield "cut_off", rollout.cut_off
        for fault in (*Fault, *own_faults(group.problem.environment)):
            yield f"faults/{fault}", facts.faults.count(fault)
        for name, value in {"score": facts.outcome.score, **rollout.rewards}.items():
            yield f"{group.kind}/{name}", value


def _variety(group: Group) -> Figures:
    yield "tied_groups", group.tied
    for rollout in group.rollouts:
        for number, entropy in _entropy_by_reply(rollout).items():
            kind = _kind_of_reply(rollout.transcript, number)
            yield "reply_entropy", entropy
            yield f"replies/{kind}/entropy", entropy
            yield f"replies/{kind}/tied_groups", group.tied


def _entropy_by_reply(rollout: Rollout) -> dict[int, float]:
    """In nats a reply: its negative log-prob, whose mean over samples is the entropy."""
    if rollout.first_reply is not None:
        return {rollout.first_reply: -sum(rollout.logprobs)}
    return {
        number: -sum(rollout.logprobs[span.start : span.stop]) for number, span in enumerate(rollout.replies)
    }


def _kind_of_reply(transcript: Transcript, number: int) -> str:
    """The type of its first action."""
    actions = transcript.actions[number] if number < len(transcript.actions) else ()
    if not actions or (action := actions[0].action) is None:
        return "other"
    return action.name if isinstance(action, Enum) else type(action).__name__


def _own_play(transcript: Transcript) -> Figures:
    facts = transcript.facts
    well_formed = bool(facts.forms) and all(form.syntax == 1 for form in facts.forms)
    yield "episodes/score", facts.outcome.score
    yield "episodes/did_nothing", well_formed and not (facts.outcome.score or facts.progress or facts.faults)
