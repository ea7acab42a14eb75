"""Why an episode lost its points, read from the facts that all environments share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dispatchlab.envs.clock import format_time
from dispatchlab.envs.judge.arrival import Claim
from dispatchlab.envs.message_quality import last_word, verdicts_on
from dispatchlab.envs.transcript import CustomerMessage, Facts, Fault, Transcript
from dispatchlab.terminal import caption

FULL_MARKS = 0.9995
"""A score this high is printed as 1.000, so there is nothing to explain."""

_MOST_NAMED = 3
_LONGEST_ERROR = 160
_FAULTS: dict[str, str] = {
    Fault.DUPLICATE_END_TURN: "ended a turn that had already ended",
    Fault.REPEATED_STATUS: "asked for the status again in one turn",
    Fault.CONGESTED_ROUTE: "chose a heavy, closed or full route",
    Fault.INVALID_ROUTE: "named a route that the shipment can't take",
    Fault.INVALID_ACTION: "took an action that isn't allowed",
    Fault.NO_EFFECT: "made a move that gained nothing",
    Fault.SPAM_MESSAGE: "sent a message with no news",
}


@dataclass(frozen=True)
class Reason:
    """One thing that went wrong in an episode."""

    kind: str
    """A few words that are the same in every episode where it happens, so that it can be counted."""
    text: str
    """A whole sentence, with this episode's names and figures."""


def explain(transcript: Transcript, cut_off: bool = False) -> list[Reason]:
    """Say what went wrong in an episode: nothing if it has full marks, and otherwise at least one reason.

    Args:
        transcript: The finished episode, of any environment.
        cut_off: Whether the policy ran out of tokens, which a transcript does not record.
    """
    facts = transcript.facts
    if facts.outcome.score >= FULL_MARKS:
        return []
    in_the_plan = [*_plan(facts), *_customers(facts), *_faults(facts)]
    in_the_replies = [*_ending(transcript, cut_off), *_unreadable(transcript)]
    reasons = [*in_the_replies, *in_the_plan] or [_merely_worse(facts)]
    return [*reasons, *_refused(transcript), *_blind_turns(facts)]


def _ending(transcript: Transcript, cut_off: bool) -> Iterator[Reason]:
    given = _counted(len(transcript.replies), "reply", "replies")
    if cut_off:
        yield Reason("ran out of tokens", f"It ran out of tokens after {given}.")
    elif not transcript.replies:
        yield Reason("stopped early", "It gave no reply.")
    elif transcript.messages[-1]["role"] != "assistant":
        yield Reason("stopped early", f"It stopped after {given}, and the rest was played idle.")


def _unreadable(transcript: Transcript) -> Iterator[Reason]:
    facts = transcript.facts
    if not facts.outcome.valid:
        return  # the flaw says it better
    if errors := _errors(transcript, readable=False):
        yield Reason(
            "unreadable reply", f"{_counted(len(errors), 'action')} could not be read {_in(errors)}."
        )
    elif malformed := sum(form.syntax < 1 for form in facts.forms):
        yield Reason(
            "unreadable reply", f"{_counted(malformed, 'turn')} had a reply that was not well formed."
        )


def _refused(transcript: Transcript) -> Iterator[Reason]:
    if errors := _errors(transcript, readable=True):
        yield Reason(
            "refused action", f"The simulator refused {_counted(len(errors), 'action')} {_in(errors)}."
        )


def _errors(transcript: Transcript, readable: bool) -> list[tuple[int, str]]:
    """Each after the number of its reply."""
    return [
        (number, result.error)
        for number, results in enumerate(transcript.actions, start=1)
        for result in results
        if result.error and (result.action is not None) == readable
    ]


def _in(errors: Sequence[tuple[int, str]]) -> str:
    number, error = errors[0]
    where = "the first in" if len(errors) > 1 else "in"
    return f"({where} reply {number}: {caption(error, _LONGEST_ERROR)})"


def _plan(facts: Facts) -> Iterator[Reason]:
    if (flaw := facts.outcome.flaw) is not None:
        yield Reason("invalid plan", f"The plan is invalid: {caption(flaw, _LONGEST_ERROR).rstrip('.')}.")
    elif facts.progress is not None and facts.progress < 0:
        yield Reason("harmful moves", "Its moves left things worse than no move would have.")
    elif facts.progress is not None and facts.progress < FULL_MARKS:
        share = min(facts.progress, 0.99)  # never rounded up to all of it
        yield Reason("work left undone", f"Its moves achieved {share:.0%} of what was possible.")


def _customers(facts: Facts) -> Iterator[Reason]:
    by_kind = defaultdict(list)
    for name, message in (facts.customers or {}).items():
        for kind, truth in _shortcomings(message):
            by_kind[kind].append(f"{name} ({truth})" if truth else name)
    for kind, names in by_kind.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        yield Reason(
            f"customer got {kind}", f"The customer got {kind} for {', '.join(names[:_MOST_NAMED])}{more}."
        )


def _shortcomings(message: CustomerMessage | None) -> Iterator[tuple[str, str]]:
    """What the customer got, each with the truth where that helps."""
    if message is None:
        yield "no message", ""
        return
    verdicts, truth = verdicts_on(message), message.truth
    if any(verdict.offensive for verdict in verdicts):
        yield "a message that is rude or denies the truth", ""
        return
    true_eta = f"it arrives {format_time(truth.eta)}"
    true_cause = f"it was {' and '.join(sorted(truth.causes))}" if truth.causes else ""
    eta, causes = last_word([verdict.eta for verdict in verdicts]), [verdict.cause for verdict in verdicts]
    if eta is Claim.FALSE:
        yield "a wrong ETA", true_eta
    if last_word(causes) is Claim.FALSE:
        yield "a wrong cause", true_cause
    if all(verdict.nonsense for verdict in verdicts):
        yield "a message that makes no sense", ""
        return
    if eta is Claim.ABSENT:
        yield "no ETA", true_eta
    if last_word(causes) is Claim.ABSENT:
        yield "no cause", true_cause
    if not any(verdict.apology for verdict in verdicts):
        yield "no apology", ""
    if not any(verdict.effort for verdict in verdicts):
        yield "a curt message", ""


def _faults(facts: Facts) -> Iterator[Reason]:
    if not facts.outcome.valid:
        return  # an invalid answer may be charged for faults that it never made
    for fault, count in Counter(facts.faults).most_common():
        times = "once" if count == 1 else f"{count} times"
        if fault in _FAULTS:
            yield Reason(str(fault), f"It {_FAULTS[fault]}, {times} ({fault}).")
        else:
            yield Reason(fault, f"It made the fault {fault}, {times}.")


def _blind_turns(facts: Facts) -> Iterator[Reason]:
    if blind := sum(form.opened is False for form in facts.forms):
        yield Reason(
            "acted before looking", f"In {_counted(blind, 'turn')} it acted before reading the state."
        )


def _merely_worse(facts: Facts) -> Reason:
    figures = [
        f"{name} {value:g}"
        for name, value in facts.outcome.metrics.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    evidence = f" ({', '.join(figures)})" if figures else ""
    return Reason("valid but worse", f"The plan is valid, but worse than the best known one{evidence}.")


def _counted(count: int, one: str, many: str | None = None) -> str:
    return f"1 {one}" if count == 1 else f"{count} {many or one + 's'}"
