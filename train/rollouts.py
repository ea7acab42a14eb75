"""Whole episodes for TRL's `rollout_func`, and reward functions that read their transcripts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from accelerate.utils import gather_object

from dispatchlab.config import Profile
from dispatchlab.envs import Fault, Transcript, play
from dispatchlab.errors import TrainingError
from dispatchlab.lm.policy import ModelPolicy
from dispatchlab.rewards import Reward, Rewards
from dispatchlab.train.memory import Work, explaining_memory
from dispatchlab.train.task_supply import Stream

PolicyMaker = Callable[[Any, Sequence[str]], ModelPolicy]
"""From the trainer, and a seed for each episode."""


class Rollouts:
    """TRL hands a `rollout_func` no dataset columns, so each "prompt" is an index into the stream."""

    def __init__(self, stream: Stream, make_policy: PolicyMaker, profile: Profile) -> None:
        self._profile = profile
        self._stream = stream
        self._make_policy = make_policy
        self._latest: list[Transcript] = []
        self._latest_kinds: list[str] = []

    def __call__(self, prompts: list[str], trainer: Any) -> dict[str, list[Any]]:
        # Each index arrives already repeated once for each member of its group.
        problems = {prompt: self._stream[int(prompt)] for prompt in dict.fromkeys(prompts)}
        stream, group = self._stream, trainer.num_generations
        seeds = [f"{stream.seed}/{stream.stage}/{prompt}/{row % group}" for row, prompt in enumerate(prompts)]
        self._latest, self._latest_kinds = [], [stream.kind(int(prompt)) for prompt in prompts]
        episodes, size = [], self._profile.rollout_batch or len(prompts)
        for start in range(0, len(prompts), size):
            policy = self._make_policy(trainer, seeds[start : start + size])
            with explaining_memory(Work.SAMPLING, self._profile, len(prompts)):
                self._latest += play([problems[prompt] for prompt in prompts[start : start + size]], policy)
            episodes += [(tokens, tokens.written.index(True)) for _, tokens in sorted(policy.tokens.items())]
        return {
            "prompt_ids": [tokens.ids[:start] for tokens, start in episodes],
            "completion_ids": [tokens.ids[start:] for tokens, start in episodes],
            "logprobs": [tokens.logprobs[start:] for tokens, start in episodes],
            "env_mask": [list(map(int, tokens.written[start:])) for tokens, start in episodes],
            "transcript": self._latest,
        }

    def metrics(self, rewards: Rewards) -> dict[str, float]:
        """The latest step's means over all processes: in all, and by environment and tier."""
        mine: list[tuple[str, float]] = []
        for kind, each in zip(self._latest_kinds, self._latest, strict=True):
            score = {"score": each.facts.outcome.score}
            faults = {f"faults/{fault}": each.facts.faults.count(fault) for fault in Fault}
            by_kind = {f"{kind}/{name}": value for name, value in (score | rewards(each)).items()}
            mine += (score | faults | by_kind).items()
        values = defaultdict(list)
        for key, value in gather_object(mine):
            values[key].append(value)
        return {key: fmean(each) for key, each in values.items()}


def reward_function(name: str, reward: Reward) -> Callable[..., list[float | None]]:
    def score(transcript: Sequence[Transcript] | None = None, **_: Any) -> list[float | None]:
        if transcript is None:
            raise TrainingError(
                "the trainer sampled by itself and never ran our rollout_func; check the trl version"
            )
        return [reward(each) for each in transcript]

    score.__name__ = name  # TRL names the metric after the function
    return score
