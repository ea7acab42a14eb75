"""What a customer knows at the end, and what that is worth."""

from dataclasses import replace

from pydantic import NonNegativeFloat

from dispatchlab.envs.judge.arrival import Claim
from dispatchlab.envs.judge.causes import CAUSES
from dispatchlab.envs.judge.names import mask_names
from dispatchlab.envs.judge.verdict import Judge, Verdict, judge_by_rules
from dispatchlab.envs.transcript import CustomerMessage, Truth
from dispatchlab.files import Record

__all__ = ["CAUSES", "MessageWeights", "brings_the_eta", "last_word", "verdicts_on"]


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
        verdicts = verdicts_on(message, judge)
        eta = last_word([verdict.eta for verdict in verdicts])
        causes = [verdict.cause for verdict in verdicts]
        charged = self.false_eta * (eta is Claim.FALSE) + self.false_cause * (
            last_word(causes) is Claim.FALSE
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


def verdicts_on(message: CustomerMessage, judge: Judge = judge_by_rules) -> list[Verdict]:
    """On all that one customer was told, oldest first, held against the truth at the episode's end."""
    return [_verdict(each, message.truth, judge) for each in (*message.earlier, message)]


def brings_the_eta(message: CustomerMessage) -> bool:
    """Whether it gives the true ETA to a customer who had none, or a wrong one."""
    newest_first = (message, *reversed(message.earlier))
    claims = (_verdict(each, message.truth, judge_by_rules).eta for each in newest_first)
    if next(claims) is not Claim.TRUE:
        return False
    return next((claim for claim in claims if claim is not Claim.ABSENT), None) is not Claim.TRUE


def _verdict(message: CustomerMessage, final: Truth, judge: Judge) -> Verdict:
    text, truth = mask_names(message.text, message.names, final.causes), replace(final, now=message.truth.now)
    verdict = judge(text, truth)
    if verdict.offensive and message.eta_when_sent is not None:
        # "It won't arrive by 1pm" was no denial if only a later rescue brought it in by then.
        verdict = replace(verdict, offensive=judge(text, replace(truth, eta=message.eta_when_sent)).offensive)
    return _credited(verdict)


def _credited(verdict: Verdict) -> Verdict:
    """Nonsense informs nobody, though it can still mislead."""
    if not verdict.nonsense:
        return verdict
    eta, cause = (Claim.ABSENT if claim is Claim.TRUE else claim for claim in (verdict.eta, verdict.cause))
    return replace(verdict, apology=False, effort=False, eta=eta, cause=cause)


def last_word(claims: list[Claim]) -> Claim:
    """The newest claim that was made at all."""
    return next((claim for claim in reversed(claims) if claim is not Claim.ABSENT), Claim.ABSENT)
