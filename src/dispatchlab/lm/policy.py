"""A language model as a policy."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, Literal

from dispatchlab.envs import Message, Situation
from dispatchlab.envs.thoughts import mark_open_thought
from dispatchlab.errors import InputError
from dispatchlab.lm.calibration import Calibration, TokenBudget
from dispatchlab.lm.chat import ChatFormat, Tokens
from dispatchlab.lm.choosing import Choice, choose
from dispatchlab.lm.samplers.base import Request, Sampler
from dispatchlab.lm.samplers.flat import FlatSampler
from dispatchlab.lm.samplers.generate import CachingGenerateSampler, GenerateSampler
from dispatchlab.lm.tree.drafting import Drafter
from dispatchlab.lm.tree.sampler import CompiledSampler, FixedSampler, TreeSampler

SamplerKind = Literal["tree", "fixed", "compiled", "flat", "generate", "caching_generate"]
_ON_THE_TREE = {"tree": TreeSampler, "fixed": FixedSampler, "compiled": CompiledSampler}
_IN_ROWS: dict[str, Callable[[Any, frozenset[int], float], Sampler]] = {
    "flat": FlatSampler,
    "generate": GenerateSampler,
    "caching_generate": CachingGenerateSampler,
}
_PROMPT_END_TOKENS = 32
"""Enough to hold the mark with which a chat template opens a thought."""


class ModelPolicy:
    """It gives up on an episode once a reply was cut off or the budget is spent."""

    def __init__(
        self, sampler: Sampler, chat: ChatFormat, budget: TokenBudget, seeds: Sequence[str] = ()
    ) -> None:
        self._sampler = sampler
        self._chat = chat
        self._budget = budget
        self._seeds = seeds
        self.tokens: dict[int, Tokens] = {}
        """Each slot's latest episode, up to its last sampled token. With a menu, its latest decision."""
        self.cut_off: set[str] = set()
        """The ids of the tasks on which an episode ran out of tokens."""

    def reply(self, situations: Sequence[Situation[Any]]) -> list[str | None]:
        replies = self._write([each for each in situations if not each.menu])
        replies |= self._choose([each for each in situations if each.menu])
        return [replies.get(situation.slot) for situation in situations]

    def fork(self, source: int, slots: Iterable[int]) -> None:
        """Let these slots go on from where `source` stands."""
        if source in self.tokens:
            self.tokens |= {slot: copy(self.tokens[source]) for slot in slots}

    def take_over(self, slot: int, messages: Sequence[Message]) -> None:
        """Let this slot go on from an episode that another policy began."""
        self.tokens[slot] = self._chat.episode(messages)

    def _write(self, situations: Sequence[Situation[Any]]) -> dict[int, str]:
        requests = [request for situation in situations if (request := self._request(situation))]
        replies = {}
        for request, sample in zip(requests, self._sampler.sample(requests) if requests else (), strict=True):
            tokens = self.tokens[request.slot]
            tokens.add_context(request.context[len(tokens.ids) :])
            tokens.add_reply(sample.ids, sample.logprobs)
            prompt_end = self._chat.text(request.context[-_PROMPT_END_TOKENS:])
            replies[request.slot] = mark_open_thought(prompt_end, self._chat.text(sample.ids))
        for situation in situations:
            tokens = self.tokens[situation.slot]
            if situation.slot not in replies or tokens.ids[-1] not in self._chat.stop_ids:
                tokens.cut_off = True
                self.cut_off.add(situation.task_id)
        return replies

    def _choose(self, situations: Sequence[Situation[Any]]) -> dict[int, str]:
        choices = [
            Choice(
                each.slot,
                tuple(self._chat.before_answer((), each.prompt)),
                [self._chat.reply(option) for option in each.menu],
                # Each decision has a prompt of its own, so a position alone would repeat its random number.
                f"{self._seed(each)}/{each.task_id}/{each.replies_given}",
            )
            for each in situations
        ]
        replies = {}
        for situation, choice, sample in zip(
            situations, choices, choose(self._sampler, choices), strict=True
        ):
            tokens = self.tokens[situation.slot] = Tokens()
            tokens.add_context(choice.prompt)
            tokens.add_option(sample.ids, choice.options, sample.logprobs)
            replies[situation.slot] = situation.menu[choice.options.index(sample.ids)]
        return replies

    def _seed(self, situation: Situation[Any]) -> str:
        return self._seeds[situation.slot] if self._seeds else ""

    def _request(self, situation: Situation[Any]) -> Request | None:
        if situation.replies_given == 0:
            self.tokens[situation.slot] = Tokens()
        ids = self.tokens[situation.slot].ids
        if ids and ids[-1] not in self._chat.stop_ids:
            return None
        context = (*ids, *self._chat.before_reply(ids, situation.messages))
        room = min(self._budget.reply, self._budget.episode - len(context))
        if room > 0:
            return Request(situation.slot, context, room, self._seed(situation))
        if not ids:
            raise InputError(
                f"task {situation.task_id}: its prompt of {len(context)} tokens leaves no room to reply"
            )
        return None


def model_policy(
    model: Any,
    chat: ChatFormat,
    calibration: Calibration,
    kind: SamplerKind,
    temperature: float = 0.0,
    seeds: Sequence[str] = (),
) -> ModelPolicy:
    """Greedy unless given a temperature and a seed a slot. `tree` is for a model that `takes_tree`."""
    sampler = new_sampler(model, chat.stop_ids, kind, temperature, calibration.drafter)
    return ModelPolicy(sampler, chat, calibration.budget, seeds)


def new_sampler(
    model: Any,
    stop_ids: frozenset[int],
    kind: SamplerKind,
    temperature: float,
    drafter: Drafter | None = None,
) -> Sampler:
    if kind in _ON_THE_TREE:
        return _ON_THE_TREE[kind](model, stop_ids, temperature, drafter or Drafter())
    return _IN_ROWS[kind](model, stop_ids, temperature)
