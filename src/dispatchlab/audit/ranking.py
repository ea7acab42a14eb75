"""Whether total reward orders honest plays of a task as their scores do. GRPO follows the total."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from dispatchlab.envs import Transcript
from dispatchlab.rewards import Rewards

CLEAR_GAP = 0.05
"""In score, for one play to be clearly worse than another."""
MOST_REVERSED = 0.01
FEWEST_TO_FAIL = 3
"""In a small sample, one or two would be over the bound by luck."""


class _Play(NamedTuple):
    score: float
    total: float
    player: str


@dataclass(frozen=True)
class Reversal:
    task_id: str
    worse: str
    better: str
    score_gap: float


@dataclass(frozen=True)
class Ranking:
    pairs: int
    """Of plays of one task, a clear gap apart."""
    reversals: list[Reversal]
    """The pairs in which the worse play earns more, the widest gap first."""

    @property
    def share_reversed(self) -> float:
        return len(self.reversals) / max(1, self.pairs)

    @property
    def sound(self) -> bool:
        return len(self.reversals) < FEWEST_TO_FAIL or self.share_reversed < MOST_REVERSED


def rank(played: Mapping[str, Iterable[Transcript]], rewards: Rewards) -> Ranking:
    """`played` has each player's transcripts, of the same tasks in the same order."""
    pairs, reversals = 0, []
    for transcripts in zip(*played.values(), strict=True):
        # Players that wrote the same replies made one play.
        distinct: dict[tuple[str, ...], _Play] = {}
        for player, each in zip(played, transcripts, strict=True):
            if (replies := tuple(each.replies)) not in distinct:
                distinct[replies] = _Play(each.facts.outcome.score, rewards.total(each), player)
        for worse, better in combinations(sorted(distinct.values()), 2):
            if (gap := better.score - worse.score) > CLEAR_GAP:
                pairs += 1
                if worse.total > better.total:
                    reversals.append(Reversal(transcripts[0].task_id, worse.player, better.player, gap))
    return Ranking(pairs, sorted(reversals, key=lambda reversal: -reversal.score_gap))
