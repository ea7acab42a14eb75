"""What a step passes on: rollouts, and the groups in which they are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from dispatchlab.envs import Problem, Transcript
from dispatchlab.lm.chat import Tokens
from dispatchlab.rewards import Rewards

TIED = 1e-6
"""Rewards this close differ by rounding alone."""


@dataclass(frozen=True)
class Rollout:
    prompt: Sequence[int]
    """All that came before the first reply to be trained, which may be the first part of an episode."""
    completion: Sequence[int]
    """The replies, with the observations between them."""
    logprobs: Sequence[float]
    """The sampler's, for each token of the completion."""
    replies: Sequence[range]
    """The span of each reply in the completion. Only these tokens are trained."""
    transcript: Transcript
    rewards: Mapping[str, float]
    """The unweighted value of each reward that applies."""
    reward: float | None
    """Their weighted sum, or `None` if none applies."""
    cut_off: bool = False

    @classmethod
    def scored(cls, tokens: Tokens, transcript: Transcript, rewards: Rewards) -> "Rollout":
        start, values = tokens.written.index(True), rewards(transcript)
        return cls(
            prompt=tokens.ids[:start],
            completion=tokens.ids[start:],
            logprobs=tokens.logprobs[start:],
            replies=_spans(tokens.written[start:]),
            transcript=transcript,
            rewards=values,
            reward=rewards.weighted_sum(values) if values else None,
            cut_off=tokens.cut_off,
        )

    def on_replies(self, value: float) -> list[float]:
        """`value` at each token of a reply, and 0 at the rest of the completion."""
        values = [0.0] * len(self.completion)
        for span in self.replies:
            values[span.start : span.stop] = [value] * len(span)
        return values


@dataclass(frozen=True)
class Group:
    """Rollouts from one prompt. Each is judged against the others, and against nothing else."""

    problem: Problem
    kind: str
    """The environment and tier that its metrics are kept under."""
    rollouts: Sequence[Rollout]

    @property
    def rewards(self) -> list[float]:
        return [each.reward for each in self.rollouts if each.reward is not None]

    @property
    def tied(self) -> bool:
        """Equal rewards teach nothing."""
        return not self.rewards or max(self.rewards) - min(self.rewards) <= TIED


def _spans(written: Sequence[bool]) -> list[range]:
    spans, start = [], 0
    for is_reply, run in groupby(written):
        stop = start + len(list(run))
        if is_reply:
            spans.append(range(start, stop))
        start = stop
    return spans
