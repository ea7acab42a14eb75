"""Playing a set of problems, and summing up the scores."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Protocol, runtime_checkable

from dispatchlab.envs import Policy, Problem, Situation, Transcript, play
from dispatchlab.explanation import Reason, explain
from dispatchlab.intervals import t_interval
from dispatchlab.rewards import ALL_REWARDS, Rewards
from dispatchlab.rewards.model_judge import JudgeError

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
    """Rewards here have their default weights and penalties, so that any two evaluations can be compared."""

    transcripts: Sequence[Transcript]
    failures: Mapping[str, str] = field(default_factory=dict)
    """The reason, by id, for each task that is not among `transcripts` and counts in no mean."""
    cut_off: Set[str] = frozenset()
    """The ids of the episodes that ran out of tokens. They are scored as far as they got."""
    paid: Rewards = ALL_REWARDS
    unjudged: Sequence[Transcript] = ()
    """The failures that were played to their end, and that a model as the judge then failed on."""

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
        values = [self.paid(transcript) for transcript in self.transcripts]
        names = dict.fromkeys(name for each in values for name in each)
        return {name: fmean(each[name] for each in values if name in each) for name in names}

    def reasons(self, transcript: Transcript) -> list[Reason]:
        """Why one of the `transcripts` lost points."""
        return explain(transcript, cut_off=transcript.task_id in self.cut_off)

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
            yield {"format_version": TRANSCRIPT_FORMAT_VERSION, **self._summary(each), **_play(each)}
        unjudged = {each.task_id: each for each in self.unjudged}
        for task_id, reason in self.failures.items():
            row: dict[str, Any] = {"format_version": TRANSCRIPT_FORMAT_VERSION, "id": task_id}
            if task_id in unjudged:  # its replies are kept, so that `grade` can ask the judge again
                yield row | {"judge_failure": reason, **_play(unjudged[task_id])}
            else:
                yield row | {"failure": reason}

    def _summary(self, transcript: Transcript) -> dict[str, Any]:
        facts = transcript.facts
        return {
            "id": transcript.task_id,
            "score": facts.outcome.score,
            "flaw": facts.outcome.flaw,
            "cut_off": transcript.task_id in self.cut_off,
            "rewards": self.paid(transcript),
            "metrics": dict(facts.outcome.metrics),
            "faults": dict(Counter(facts.faults)),
            "reasons": [reason.text for reason in self.reasons(transcript)],
        }


def _play(transcript: Transcript) -> dict[str, Any]:
    play: dict[str, Any] = {
        "mode": transcript.mode,
        "replies": transcript.replies,
        "messages": transcript.messages,
    }
    if transcript.aliases:
        play["aliases"] = transcript.aliases
    if transcript.thinking:
        play["thinking"] = True
    return play


@dataclass(frozen=True)
class _Watched:
    """A policy that reports, before each round of replies, how many episodes are over."""

    policy: Policy
    batch: range
    """The places of its episodes among all."""
    on_progress: Callable[[int], None]

    def reply(self, situations: Sequence[Situation[Any]]) -> Sequence[str | None]:
        if len(situations) < len(self.batch):
            self.on_progress(self.batch.stop - len(situations))
        return self.policy.reply(situations)


def evaluate(
    problems: Sequence[Problem],
    policy: Policy,
    batch_size: int = 16,
    on_progress: Callable[[int], None] = lambda played: None,
    paid: Rewards = ALL_REWARDS,
) -> Evaluation:
    transcripts: list[Transcript] = []
    unjudged: list[Transcript] = []
    failures = policy.failures if isinstance(policy, Fallible) else {}
    for start in range(0, len(problems), batch_size):
        batch = problems[start : start + batch_size]
        for transcript in play(batch, _Watched(policy, range(start, start + len(batch)), on_progress)):
            if transcript.task_id in failures:
                continue
            if reason := _judge_failure(paid, transcript):
                failures[transcript.task_id] = reason
                unjudged.append(transcript)
            else:
                transcripts.append(transcript)
        on_progress(start + len(batch))
        if not transcripts:  # a wrong address or key, which more tries won't mend
            failures |= {
                each.task.id: "not tried, since all before it failed" for each in problems[batch_size:]
            }
            break
    cut_off = policy.cut_off if isinstance(policy, TokenLimited) else set()
    return Evaluation(transcripts, failures, cut_off & {each.task_id for each in transcripts}, paid, unjudged)


def _judge_failure(paid: Rewards, transcript: Transcript) -> str | None:
    """Have a model as the judge read the messages now. Its verdicts are cached for all later use."""
    if paid.communication and paid.communication.judge:
        try:
            paid.communication(transcript)
        except JudgeError as error:
            return error.reason
    return None
