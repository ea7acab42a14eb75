"""Four independent rewards. Their defaults are the penalties at full strength."""

from dispatchlab.envs.transcript import Transcript
from dispatchlab.files import Record
from dispatchlab.rewards.base import Reward
from dispatchlab.rewards.communication import Communication
from dispatchlab.rewards.plan_grade import PlanGrade
from dispatchlab.rewards.routing import Routing
from dispatchlab.rewards.structure import Structure

__all__ = ["ALL_REWARDS", "Communication", "PlanGrade", "Reward", "Rewards", "Routing", "Structure"]


class Rewards(Record):
    """The rewards of one phase. One that is left out isn't paid."""

    structure: Structure | None = None
    routing: Routing | None = None
    communication: Communication | None = None
    plan_grade: PlanGrade | None = None

    def by_name(self) -> dict[str, Reward]:
        return {name: reward for name, reward in self if reward is not None}

    def __call__(self, transcript: Transcript) -> dict[str, float]:
        """The unweighted value of each reward that applies."""
        values = {name: reward(transcript) for name, reward in self.by_name().items()}
        return {name: value for name, value in values.items() if value is not None}

    def total(self, transcript: Transcript) -> float:
        rewards = self.by_name()
        return sum(rewards[name].weight * value for name, value in self(transcript).items())


ALL_REWARDS = Rewards(
    structure=Structure(), routing=Routing(), communication=Communication(), plan_grade=PlanGrade()
)
