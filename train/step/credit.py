"""Credit: from a group's rewards to an advantage for each token. These are pure functions."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal

from dispatchlab.train.step.rollout import TIED, Group

RewardScale = Literal["none", "group", "batch"]

_LEAST_SPREAD = 1e-4


def advantages_by_token(group: Group, spread: float = 1.0) -> list[list[float]]:
    """Each token of a reply gets its rollout's reward, less the group's mean, in units of `spread`."""
    mean = fmean(group.rewards) if group.rewards else 0.0
    advantages = []
    for rollout in group.rollouts:
        lead = 0.0 if rollout.reward is None else rollout.reward - mean
        advantages.append(rollout.on_replies(lead / spread if abs(lead) > TIED else 0.0))
    return advantages


def reward_spread(scale: RewardScale, group: Group, batch: Sequence[float]) -> float:
    """TRL's `scale_rewards`. We default to none, or a slip of form would weigh as much as a wrong route."""
    if scale == "none":
        return 1.0
    rewards = group.rewards if scale == "group" else batch
    return (stdev(rewards) if len(rewards) > 1 else 0.0) + _LEAST_SPREAD
