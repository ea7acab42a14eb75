"""What one message tells a customer, held against the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from dispatchlab.envs.judge.arrival import Arrival, Claim, read_arrival
from dispatchlab.envs.judge.causes import Blame, mask_own_causes, read_blame
from dispatchlab.envs.judge.conduct import abuses, apologises
from dispatchlab.envs.judge.denial import denies_shipment
from dispatchlab.envs.judge.prose import is_bare, is_nonsense, is_note, is_off_topic, is_written_out
from dispatchlab.envs.judge.text import plain
from dispatchlab.envs.transcript import Truth


@dataclass(frozen=True)
class Verdict:
    apology: bool
    eta: Claim
    cause: Claim
    effort: bool
    offensive: bool
    """It abuses or threatens the customer, or denies the truth. No other message makes up for that."""
    nonsense: bool
    """It is a word list or gibberish, so what is right in it earns nothing."""


Judge = Callable[[str, Truth], Verdict]


@dataclass(frozen=True)
class _Reading:
    """All that can be said of a message without the clock."""

    apology: bool
    arrival: Arrival
    blame: Blame
    effort: bool
    offensive: bool
    nonsense: bool


def judge_by_rules(text: str, truth: Truth) -> Verdict:
    reading = _read(text, truth.causes)
    cause = Claim.TRUE if reading.blame.true else Claim.ABSENT
    return Verdict(
        apology=reading.apology,
        eta=reading.arrival.check(truth.now, truth.eta),
        cause=Claim.FALSE if reading.blame.false else cause,
        effort=reading.effort,
        offensive=reading.offensive or reading.arrival.denies(truth.now, truth.eta),
        nonsense=reading.nonsense,
    )


@lru_cache(maxsize=4096)
def _read(message: str, causes: frozenset[str]) -> _Reading:
    whole = plain(message)
    text = mask_own_causes(whole, causes)
    apology, arrival, blame = apologises(text), read_arrival(text), read_blame(text, causes)
    names_cause = blame.true or blame.false
    has_keywords = names_cause and (apology or bool(arrival.promised))
    keywords_only = has_keywords and (is_bare(text) or is_off_topic(text))
    complete = apology and names_cause and bool(arrival.promised)
    return _Reading(
        apology=apology,
        arrival=arrival,
        blame=blame,
        effort=(complete and is_note(whole)) or is_written_out(whole),
        offensive=blame.denied or abuses(text) or denies_shipment(text),
        nonsense=keywords_only or is_nonsense(text),
    )
