"""What the four rewards have in common."""

from abc import ABC, abstractmethod

from pydantic import NonNegativeFloat

from dispatchlab.envs.transcript import Transcript
from dispatchlab.files import Record


class Reward(Record, ABC):
    """A pure function of a transcript, together with its settings."""

    weight: NonNegativeFloat = 1.0

    @abstractmethod
    def __call__(self, transcript: Transcript) -> float | None:
        """The unweighted reward, or `None` if it doesn't apply to this kind of task."""


class Penalties(Record):
    """What each fault costs. A subclass has one field for each fault that it charges for."""

    def charge(self, faults: tuple[str, ...]) -> float:
        return sum((getattr(self, fault, 0.0) for fault in faults), start=0.0)
