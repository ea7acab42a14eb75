"""Pays for the share of the possible routing work that was done."""

from pydantic import NonNegativeFloat

from dispatchlab.envs.transcript import Transcript
from dispatchlab.rewards.base import Penalties, Reward


class RoutingPenalties(Penalties):
    congested_route: NonNegativeFloat = 0.6
    invalid_route: NonNegativeFloat = 0.8
    invalid_action: NonNegativeFloat = 0.05
    no_effect: NonNegativeFloat = 0.05


class Routing(Reward):
    """The share of the possible routing work that was done, minus penalties.

    It is negative where the moves did harm, and `None` in an environment that reports no progress.

    Attributes:
        penalties: The cost of each bad move. Their sum is divided by the number of shipments or parcels.
    """

    penalties: RoutingPenalties = RoutingPenalties()

    def __call__(self, transcript: Transcript) -> float | None:
        facts = transcript.facts
        if facts.progress is None:
            return None
        return facts.progress - self.penalties.bounded_charge(facts.faults, facts.items)
