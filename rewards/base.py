"""What all rewards have in common."""

from abc import ABC, abstractmethod
from typing import Any

from pydantic import ConfigDict, Field, NonNegativeFloat

from dispatchlab.envs import environment_names, get_environment
from dispatchlab.envs.base import own_faults
from dispatchlab.envs.transcript import Transcript
from dispatchlab.errors import unknown
from dispatchlab.files import Record


class Reward(Record, ABC):
    """A pure function of a transcript, together with its settings.

    Attributes:
        weight: Its factor in a phase's total reward. Calling the reward doesn't apply it.
    """

    weight: NonNegativeFloat = 1.0

    @abstractmethod
    def __call__(self, transcript: Transcript) -> float | None:
        """The unweighted reward, or `None` if it doesn't apply to this kind of task."""


class Penalties(Record):
    """What each fault costs. A subclass has one field for each fault that it charges for.

    Any of them may also charge for a fault that an installed environment names as its own.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, NonNegativeFloat] = Field(init=False)

    @classmethod
    def _check_extra_key(cls, key: str, value: Any) -> None:
        own = [fault for name in environment_names() for fault in own_faults(get_environment(name))]
        if key not in own:
            raise ValueError(unknown("key", key, [*cls.model_fields, *own]))

    def charge(self, faults: tuple[str, ...]) -> float:
        costs: dict[str, float] = dict(self)
        return sum((costs.get(fault, 0.0) for fault in faults), start=0.0)

    def bounded_charge(self, faults: tuple[str, ...], size: int) -> float:
        """The charge over the task's size. It is at most 1, or the largest penalty if that is more.

        Unbounded, one reply that loops would outweigh every other difference in its group.
        """
        costs: dict[str, float] = dict(self)
        return min(self.charge(faults) / size, max([1.0, *costs.values()]))
