"""What a customer knows at the end, and what that is worth."""

from dataclasses import replace

from pydantic import NonNegativeFloat

from dispatchlab.envs.judge.arrival import Claim
from dispatchlab.envs.judge.causes import CAUSES
from dispatchlab.envs.judge.verdict import Judge, Verdict, judge_by_rules
from dispatchlab.envs.transcript import CustomerMessage
from dispatchlab.files import Record

__all__ = ["CAUSES", "MessageWeights"]


class MessageWeights(Record):
    """What each part of a message is worth. A task's score always uses the defaults."""

    apology: NonNegativeFloat = 0.2
    eta: NonNegativeFloat = 0.4
    cause: NonNegativeFloat = 0.3
    effort: NonNegativeFloat = 0.1
    false_eta: NonNegativeFloat = 0.2
    """Taken off, so that a guess is worse than no time at all."""
    false_cause: NonNegativeFloat = 0.2
    """Taken off likewise."""

    def quality(self, message: CustomerMessage | None, judge: Judge = judge_by_rules) -> float:
        """Of a message together with those before it."""
        if message is None:
            return 0.0
        verdicts = [
            _credited(judge(each.text, replace(message.truth, now=each.truth.now)))
            for each in (*message.earlier, message)
        ]
        eta = _last_word([verdict.eta for verdict in verdicts])
        causes = [verdict.cause for verdict in verdicts]
        charged = self.false_eta * (eta is Claim.FALSE) + self.false_cause * (
            _last_word(causes) is Claim.FALSE
        )
        earned = 0.0
        if not any(verdict.offensive for verdict in verdicts):
            earned = (
                self.apology * any(verdict.apology for verdict in verdicts)
                + self.eta * (eta is Claim.TRUE)
                + self.cause * (Claim.TRUE in causes)
                + self.effort * any(verdict.effort for verdict in verdicts)
            )
        return round(earned - charged, 9)


def _credited(verdict: Verdict) -> Verdict:
    """Nonsense informs nobody, though it can still mislead."""
    if not verdict.nonsense:
        return verdict
    eta, cause = (Claim.ABSENT if claim is Claim.TRUE else claim for claim in (verdict.eta, verdict.cause))
    return replace(verdict, apology=False, effort=False, eta=eta, cause=cause)


def _last_word(claims: list[Claim]) -> Claim:
    return next((claim for claim in reversed(claims) if claim is not Claim.ABSENT), Claim.ABSENT)
