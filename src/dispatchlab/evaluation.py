"""Playing a set of problems, and summing up the scores."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Protocol, runtime_checkable

from dispatchlab.envs import Policy, Problem, Transcript, play
from dispatchlab.intervals import t_interval
from dispatchlab.rewards import ALL_REWARDS

TRANSCRIPT_FORMAT_VERSION = 1


@runtime_checkable
class Fallible(Protocol):
    """A policy that can fail for reasons which are not the model's."""

    failures: dict[str, str]
    """The reason, by task id."""


@runtime_checkable
class TokenLimited(Protocol):
    """A policy whose episodes can run out of tokens."""

    cut_off: set[str]
    """The ids of the tasks on which one did."""


@dataclass(frozen=True)
class Evaluation:
    """Rewards here have their default settings, so that any two evaluations can be compared."""

    transcripts: Sequence[Transcript]
    failures: Mapping[str, str] = field(default_factory=dict)
    """The tasks that have no transcript and count in no mean."""
    cut_off: Set[str] = frozenset()
    """The ids of the episodes that ran out of tokens. They are scored as far as they got."""

    @property
    def scores(self) -> list[float]:
        return [transcript.facts.outcome.score for transcript in self.transcripts]

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def ci95(self) -> tuple[float, float]:
        return t_interval(self.scores)

    @property
    def rewards(self) -> dict[str, float]:
        """The mean of each reward over the episodes that it applies to."""
        values = [ALL_REWARDS(transcript) for transcript in self.transcripts]
        names = dict.fromkeys(name for each in values for name in each)
        return {name: fmean(each[name] for each in values if name in each) for name in names}

    def to_json(self) -> dict[str, Any]:
        return {
            "score": self.score if self.transcripts else None,
            "ci95": list(self.ci95),
            "episodes": list(map(self._summary, self.transcripts)),
            "cut_off": len(self.cut_off),
            "failures": dict(self.failures),
        }

    def transcript_rows(self) -> Iterator[dict[str, Any]]:
        """Whole episodes, in rows that also serve as answers to `dispatchlab grade`."""
        for each in self.transcripts:
            play: dict[str, Any] = {"mode": each.mode, "replies": each.replies, "messages": each.messages}
            if each.aliases:
                play["aliases"] = each.aliases
            yield {"format_version": TRANSCRIPT_FORMAT_VERSION, **self._summary(each), **play}
        for task_id, reason in self.failures.items():
            yield {"format_version": TRANSCRIPT_FORMAT_VERSION, "id": task_id, "failure": reason}

    def _summary(self, transcript: Transcript) -> dict[str, Any]:
        facts = transcript.facts
        return {
            "id": transcript.task_id,
            "score": facts.outcome.score,
            "flaw": facts.outcome.flaw,
            "cut_off": transcript.task_id in self.cut_off,
            "rewards": ALL_REWARDS(transcript),
            "metrics": dict(facts.outcome.metrics),
            "faults": dict(Counter(facts.faults)),
        }


def evaluate(
    problems: Sequence[Problem],
    policy: Policy,
    batch_size: int = 16,
    on_progress: Callable[[int], None] = lambda played: None,
) -> Evaluation:
    transcripts: list[Transcript] = []
    failures = policy.failures if isinstance(policy, Fallible) else {}
    for start in range(0, len(problems), batch_size):
        batch = problems[start : start + batch_size]
        transcripts += [each for each in play(batch, policy) if each.task_id not in failures]
        on_progress(start + len(batch))
        if not transcripts:  # a wrong address or key, which more tries won't mend
            failures |= {
                each.task.id: "not tried, since all before it failed" for each in problems[batch_size:]
            }
            break
    cut_off = policy.cut_off if isinstance(policy, TokenLimited) else set()
    return Evaluation(transcripts, failures, cut_off & {each.task_id for each in transcripts})
