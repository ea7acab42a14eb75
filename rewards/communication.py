"""Pays for telling each delayed customer the truth."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean

from pydantic import NonNegativeFloat

from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.transcript import CustomerMessage, Transcript
from dispatchlab.rewards.base import Penalties, Reward
from dispatchlab.rewards.model_judge import ModelJudge

_REQUESTS_AT_A_TIME = 8


class CommunicationPenalties(Penalties):
    spam_message: NonNegativeFloat = 0.5


class Communication(Reward):
    """The mean quality of what each affected customer was told, minus penalties.

    It is `None` in an environment that has no customers.

    Attributes:
        parts: What an apology, a true ETA and a true cause earn, and what false ones cost.
        penalties: The cost of a needless message, which is divided by the number of shipments.
    """

    parts: MessageWeights = MessageWeights()
    penalties: CommunicationPenalties = CommunicationPenalties()
    judge: ModelJudge | None = None
    """A model to read the messages, in place of the rules."""

    def __call__(self, transcript: Transcript) -> float | None:
        facts = transcript.facts
        if facts.customers is None:
            return None
        told = fmean(self._qualities(list(facts.customers.values()))) if facts.customers else 0.0
        return told - self.penalties.bounded_charge(facts.faults, facts.items)

    def _qualities(self, messages: list[CustomerMessage | None]) -> list[float]:
        if self.judge is None:
            return [self.parts.quality(message) for message in messages]
        with ThreadPoolExecutor(_REQUESTS_AT_A_TIME) as threads:
            return list(threads.map(partial(self.parts.quality, judge=self.judge), messages))
