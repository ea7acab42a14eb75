"""One step of GRPO, up to the objective. It knows no trainer.

problems ─► groups of rollouts ─► rewards ─► advantages by token
"""

from collections.abc import Sequence
from dataclasses import dataclass

from accelerate.utils import gather_object

from dispatchlab.train.step.collect import Collector, PolicyMaker
from dispatchlab.train.step.credit import RewardScale, advantages_by_token, reward_spread
from dispatchlab.train.step.metrics import step_metrics
from dispatchlab.train.step.rollout import Group, Rollout


@dataclass(frozen=True)
class Experience:
    """What one process trains on in one step."""

    groups: Sequence[Group]
    advantages: Sequence[Sequence[float]]
    """For each of the `rollouts`, one for each token of its completion."""
    metrics: dict[str, float]
    """Over all processes."""

    @property
    def rollouts(self) -> list[Rollout]:
        return [rollout for group in self.groups for rollout in group.rows]


@dataclass(frozen=True)
class Step:
    collector: Collector
    scale: RewardScale = "none"
    imitation: float = 0.0
    """The advantage of each token of a demonstration."""

    def __call__(self, indices: Sequence[int], make_policy: PolicyMaker) -> Experience:
        """`indices` are this process's places in the phase's stream of problems, one for each group."""
        collected = self.collector.collect(indices, make_policy)
        groups = collected.groups
        everyones = gather_object([reward for group in groups for reward in group.rewards])
        advantages = []
        for group in groups:
            advantages += advantages_by_token(group, reward_spread(self.scale, group, everyones))
            if group.demonstration:
                advantages.append(group.demonstration.on_replies(self.imitation))
        return Experience(groups, advantages, step_metrics(collected))
