"""Playing a set of problems, and summing up the scores."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from dispatchlab.envs import Policy, Problem, Transcript, play
from dispatchlab.rewards import ALL_REWARDS

TRANSCRIPT_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    """Rewards here have their default settings, so that any two evaluations can be compared."""

    transcripts: Sequence[Transcript]

    @property
    def scores(self) -> list[float]:
        return [transcript.facts.outcome.score for transcript in self.transcripts]

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def ci95(self) -> tuple[float, float]:
        """Student's t interval for the mean score, within [0, 1]."""
        from scipy.special import stdtrit  # slow to import, and most commands never need it

        count = len(self.transcripts)
        if count < 2:
            return 0.0, 1.0
        margin = float(stdtrit(count - 1, 0.975)) * stdev(self.scores) / count**0.5
        return max(0.0, self.score - margin), min(1.0, self.score + margin)

    @property
    def rewards(self) -> dict[str, float]:
        """The mean of each reward over the episodes that it applies to."""
        values = [ALL_REWARDS(transcript) for transcript in self.transcripts]
        names = dict.fromkeys(name for each in values for name in each)
        return {name: fmean(each[name] for each in values if name in each) for name in names}

    def to_json(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "ci95": list(self.ci95),
            "episodes": list(map(_summary, self.transcripts)),
        }

    def transcript_rows(self) -> Iterator[dict[str, Any]]:
        """Whole episodes, in rows that also serve as answers to `dispatchlab grade`."""
        for each in self.transcripts:
            play = {"mode": each.mode, "replies": each.replies, "messages": each.messages}
            yield {"format_version": TRANSCRIPT_FORMAT_VERSION, **_summary(each), **play}


def _summary(transcript: Transcript) -> dict[str, Any]:
    facts = transcript.facts
    return {
        "id": transcript.task_id,
        "score": facts.outcome.score,
        "flaw": facts.outcome.flaw,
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
    for start in range(0, len(problems), batch_size):
        batch = problems[start : start + batch_size]
        transcripts += play(batch, policy)
        on_progress(len(transcripts))
    return Evaluation(transcripts)
