"""What a step passes on: rollouts, and the groups in which they are compared."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby
from math import log

from dispatchlab.envs import Problem, Transcript
from dispatchlab.lm.chat import Tokens
from dispatchlab.lm.masking import Allowed
from dispatchlab.rewards import Rewards

TIED = 1e-6
"""Rewards this close differ by rounding alone."""
_SURE = log(0.9)


@dataclass(frozen=True)
class Rollout:
    prompt: Sequence[int]
    """All that came before the first reply to be trained, which may be the first part of an episode."""
    completion: Sequence[int]
    """The replies, with the observations between them."""
    logprobs: Sequence[float]
    """The sampler's, for each token of the completion."""
    replies: Sequence[range]
    """The spans of the completion that the model chose. Only these tokens are trained."""
    transcript: Transcript
    rewards: Mapping[str, float]
    """The unweighted value of each reward that applies."""
    reward: float | None
    """Their weighted sum, or `None` if none applies."""
    cut_off: bool = False
    allowed: Sequence[Allowed] = ()
    """For each token of the completion, those among which it was drawn."""
    first_reply: int | None = None
    """Where it is a single reply, that reply's place in the transcript."""

    @classmethod
    def of(cls, tokens: Tokens, transcript: Transcript) -> "Rollout":
        start = tokens.prompt_length
        return cls(
            prompt=tokens.ids[:start],
            completion=tokens.ids[start:],
            logprobs=tokens.logprobs[start:],
            replies=_spans(tokens.written[start:]),
            transcript=transcript,
            rewards={},
            reward=None,
            cut_off=tokens.cut_off,
            allowed=[tokens.allowed.get(place, ()) for place in range(start, len(tokens.ids))],
        )

    @classmethod
    def scored(
        cls, tokens: Tokens, transcript: Transcript, rewards: Rewards, first_reply: int | None = None
    ) -> "Rollout":
        values = rewards(transcript)
        total = rewards.weighted_sum(values) if values else None
        return replace(cls.of(tokens, transcript), rewards=values, reward=total, first_reply=first_reply)

    def on_replies(self, value: float) -> list[float]:
        """`value` at each token of a reply, and 0 at the rest of the completion."""
        values = [0.0] * len(self.completion)
        for span in self.replies:
            values[span.start : span.stop] = [value] * len(span)
        return values

    def up_to_its_last_doubt(self) -> "Rollout":
        """The rest spells out what was decided. It has next to no gradient, and is most of a reply."""
        if any(self.allowed):  # a menu's reply is only a few draws
            return self
        doubts = [place for place, logprob in enumerate(self.logprobs) if logprob < _SURE]
        stop = max(doubts, default=0) + 1
        spans = [range(span.start, min(span.stop, stop)) for span in self.replies if span.start < stop]
        return replace(self, replies=spans)

    def untrained_at(self, places: Set[int]) -> "Rollout":
        trained = [bool(each) and place not in places for place, each in enumerate(self.on_replies(1))]
        return replace(self, replies=_spans(trained))


@dataclass(frozen=True)
class Group:
    """Rollouts from one prompt. Each is judged against the others, and against nothing else."""

    problem: Problem
    kind: str
    """The environment and tier that its metrics are kept under."""
    rollouts: Sequence[Rollout]
    demonstration: Rollout | None = None
    """The teacher's, in a phase with `imitation`. It is trained on, and is no part of the comparison."""

    @property
    def rows(self) -> list[Rollout]:
        return [*self.rollouts, *filter(None, [self.demonstration])]

    @property
    def rewards(self) -> list[float]:
        return [each.reward for each in self.rollouts if each.reward is not None]

    @property
    def tied(self) -> bool:
        return not self.rewards or max(self.rewards) - min(self.rewards) <= TIED

    @property
    def misses_demonstration(self) -> bool:
        """No rollout begins as it does, up to the first token that isn't imitated."""
        if not (self.demonstration and self.demonstration.replies):
            return False
        first = self.demonstration.replies[0]
        shown = self.demonstration.completion[: 0 if first.start else first.stop]
        return all(each.completion[: len(shown)] != shown for each in self.rollouts)


def _spans(written: Sequence[bool]) -> list[range]:
    spans, start = [], 0
    for is_reply, run in groupby(written):
        stop = start + len(list(run))
        if is_reply:
            spans.append(range(start, stop))
        start = stop
    return spans
