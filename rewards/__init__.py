"""Four independent rewards, whose defaults are the penalties at full strength, and a user's own."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from dispatchlab.envs.transcript import Transcript
from dispatchlab.errors import TrainingError, unknown
from dispatchlab.files import Record
from dispatchlab.rewards.base import Reward
from dispatchlab.rewards.communication import Communication
from dispatchlab.rewards.own import OwnReward, OwnRewardError
from dispatchlab.rewards.plan_grade import PlanGrade
from dispatchlab.rewards.routing import Routing
from dispatchlab.rewards.structure import Structure

__all__ = ["ALL_REWARDS", "Communication", "PlanGrade", "Reward", "Rewards", "Routing", "Structure"]

_METRIC_NAMES = ("score", "reward", "cut_off", "transcripts")
"""These stand beside the rewards' names in a run's metrics."""


class Rewards(Record):
    """The rewards of one phase, by name. One that is left out is not paid.

    Any key but the four built-in ones names a user's own reward, and needs a `function`.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OwnReward] = Field(init=False)

    structure: Structure | None = None
    routing: Routing | None = None
    communication: Communication | None = None
    plan_grade: PlanGrade | None = None

    @model_validator(mode="before")
    @classmethod
    def _leave_out_nulls(cls, data: Any) -> Any:
        """So that `null` turns off a reward of the user's, as it does one of ours."""
        return (
            {key: data[key] for key in data if data[key] is not None} if isinstance(data, Mapping) else data
        )

    @classmethod
    def _check_extra_key(cls, key: str, value: Any) -> None:
        if not (isinstance(value, OwnReward) or (isinstance(value, Mapping) and "function" in value)):
            problem = unknown("key", key, cls.model_fields)
            example = f'{key}: {{function: "house.py:{key}"}}'
            raise ValueError(f"{problem} (a reward of your own needs a `function`, as in {example})")
        if not re.fullmatch(r"\w[\w-]*", key) or key in _METRIC_NAMES:
            raise ValueError(
                f"{key!r} can't name a reward: use letters, digits, - and _, "
                f"and none of {', '.join(_METRIC_NAMES)}"
            )

    @property
    def own(self) -> dict[str, OwnReward]:
        """The user's own rewards, by name."""
        return dict(self.__pydantic_extra__)

    def by_name(self) -> dict[str, Reward]:
        """Return every reward that is paid, built in or the user's own."""
        return {name: reward for name, reward in self if reward is not None}

    def __call__(self, transcript: Transcript) -> dict[str, float]:
        """The unweighted value of each reward that applies."""
        values = {}
        for name, reward in self.by_name().items():
            try:
                value = reward(transcript)
            except OwnRewardError as failure:
                raise TrainingError(f"the reward {name} {failure}") from failure.__cause__
            if value is not None:
                values[name] = value
        return values

    def total(self, transcript: Transcript) -> float:
        """Return the weighted sum of the rewards that apply to the transcript. GRPO maximises this."""
        return self.weighted_sum(self(transcript))

    def weighted_sum(self, values: Mapping[str, float]) -> float:
        """Return the weighted sum of values that a call of these rewards gave."""
        rewards = self.by_name()
        return sum(rewards[name].weight * value for name, value in values.items())


ALL_REWARDS = Rewards(
    structure=Structure(), routing=Routing(), communication=Communication(), plan_grade=PlanGrade()
)
