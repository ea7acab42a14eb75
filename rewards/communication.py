"""Pays for telling each delayed customer the truth."""

from statistics import fmean

from pydantic import NonNegativeFloat

from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.transcript import Transcript
from dispatchlab.rewards.base import Penalties, Reward


class CommunicationPenalties(Penalties):
    spam_message: NonNegativeFloat = 0.5


class Communication(Reward):
    parts: MessageWeights = MessageWeights()
    penalties: CommunicationPenalties = CommunicationPenalties()

    def __call__(self, transcript: Transcript) -> float | None:
        facts = transcript.facts
        if facts.customers is None:
            return None
        told = fmean(map(self.parts.quality, facts.customers.values())) if facts.customers else 0.0
        return told - self.penalties.charge(facts.faults) / facts.items
