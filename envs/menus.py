"""The mode `steps`: one decision a reply, from a short account of the present state and a menu."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Generic, TypeVar

from dispatchlab.envs.thoughts import split_thought
from dispatchlab.envs.transcript import ActionResult, Facts, Fault, Message, TurnForm

STEPS = "steps"
MOST_REFUSALS = 3
"""Replies that are on no menu. The episode ends at the last of them."""

_FORM = "Reply with one line of the options, as it is written, and nothing else. Their order tells nothing."
_NOT_AN_OPTION = "Not an option"
_DECORATION = " \t`*\"'.-"

ActionT = TypeVar("ActionT")


class MenuEpisode(ABC, Generic[ActionT]):
    """The first reply may be a whole answer instead, so that solvers and answers files need no other form."""

    def __init__(self, task_id: str, rules: str) -> None:
        self._task_id, self._rules = task_id, rules
        self._taken = self._refused = 0
        self._concise = True
        self._ended = False
        self._results: Sequence[ActionResult] = ()

    @abstractmethod
    def options(self) -> Mapping[str, ActionT]:
        """Each legal reply with its action, or none at the end. No two end in the same word."""

    @abstractmethod
    def whole_answer(self) -> str:
        """One reply that does what the decisions so far have done."""

    @abstractmethod
    def _full_rules(self) -> str:
        """For a model that was not trained on the terse ones. The menu stands in for an example."""

    @abstractmethod
    def _describe(self) -> str:
        """The present state, for one who has seen none before it."""

    @abstractmethod
    def _take(self, action: ActionT) -> ActionResult:
        """Carry out one of the options."""

    @abstractmethod
    def _take_whole(self, reply: str) -> Sequence[ActionResult] | None:
        """Carry out the reply as a whole answer, if it is one."""

    @abstractmethod
    def _facts(self, form: TurnForm | None) -> Facts:
        """`form` is that of the decisions, or `None` if there was none."""

    def opening(self) -> list[Message]:
        return [
            Message(role="system", content=self._rules),
            Message(role="user", content=self._observation()),
        ]

    def full_opening(self) -> list[Message]:
        return [Message(role="system", content=f"{self._full_rules()}\n\n{_FORM}"), *self.opening()[1:]]

    def menu(self) -> list[str]:
        """In an order that tells nothing, and is the same on every play."""
        replies = sorted(self.options())
        Random(f"{self._task_id}/{self._taken}/menu").shuffle(replies)
        return replies

    def step(self, reply: str) -> str | None:
        if self._ended:
            return None
        options, refusal = self.options(), ""
        if (chosen := self._read(reply, options)) is not None:
            self._results = [self._take(options[chosen])]
            self._taken += 1
        elif not self._taken and (results := self._take_whole(reply)) is not None:
            self._results, self._ended = results, True
        else:
            self._results, refusal = [ActionResult(None, error=_NOT_AN_OPTION.lower())], f"{_NOT_AN_OPTION}\n"
            self._refused += 1
        self._ended = self._ended or self._refused == MOST_REFUSALS or not self.options()
        return None if self._ended else refusal + self._observation()

    def last_actions(self) -> Sequence[ActionResult]:
        return self._results

    def finish(self) -> Facts:
        replies = self._taken + self._refused
        facts = self._facts(TurnForm(self._taken / replies, self._concise) if replies else None)
        return replace(facts, faults=(*facts.faults, *[Fault.INVALID_ACTION] * self._refused))

    def condense(self, replies: Sequence[str]) -> list[str]:
        """Play these replies, and give them back as a whole answer if any was a decision."""
        for reply in replies:
            self.step(reply)
        return [self.whole_answer()] if self._taken else list(replies)

    def _spellings(self, option: str) -> Sequence[str]:
        return option, option.split()[-1]

    def _observation(self) -> str:
        return "\n".join([self._describe(), "Options:", *self.menu()])

    def _read(self, reply: str, options: Mapping[str, ActionT]) -> str | None:
        """A model that isn't held to the menu may dress its choice up, or give only its last word."""
        if reply.strip() in options:
            return reply.strip()
        parts = split_thought(reply)
        lines = [bare for line in parts.text.splitlines() if (bare := line.strip(_DECORATION))]
        if parts.unfinished or not lines:
            return None
        for fold in (str, str.casefold):  # a user's names may differ by case alone
            for option in options:
                if fold(lines[-1]) in (fold(each.strip(_DECORATION)) for each in self._spellings(option)):
                    self._concise &= len(lines) == 1
                    return option
        return None
