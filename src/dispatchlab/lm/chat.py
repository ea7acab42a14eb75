"""Messages as token ids. Ids are only ever appended, so the trainer sees exactly what was sampled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from transformers import PreTrainedTokenizerBase

from dispatchlab.envs import Message
from dispatchlab.lm.masking import Allowed, allowed_next

_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '' }}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\n' }}{% endif %}"
)
_MARK = "REPLY-GOES-HERE"


@dataclass
class Tokens:
    """One episode. The three lists are equally long."""

    ids: list[int] = field(default_factory=list)
    written: list[bool] = field(default_factory=list)
    """True where the policy chose the token. Only these are trained on."""
    logprobs: list[float] = field(default_factory=list)
    cut_off: bool = False
    """It ran out of tokens, within a reply or between two."""
    allowed: dict[int, Allowed] = field(default_factory=dict)
    """By position, the tokens among which a menu let the policy choose."""
    reply_starts: list[int] = field(default_factory=list)

    def __copy__(self) -> "Tokens":
        return Tokens(
            [*self.ids],
            [*self.written],
            [*self.logprobs],
            self.cut_off,
            {**self.allowed},
            [*self.reply_starts],
        )

    @property
    def prompt_length(self) -> int:
        return self.reply_starts[0]

    def last_reply(self) -> "Tokens":
        """The same tokens, with all before the last reply as its prompt."""
        start = self.reply_starts[-1]
        return replace(self, written=[False] * start + self.written[start:], reply_starts=[start])

    def add_context(self, ids: Sequence[int]) -> None:
        self.ids += ids
        self.written += [False] * len(ids)
        self.logprobs += [0.0] * len(ids)

    def add_reply(self, ids: Sequence[int], logprobs: Sequence[float] | None = None) -> None:
        self.reply_starts.append(len(self.ids))
        self.ids += ids
        self.written += [True] * len(ids)
        self.logprobs += logprobs or [0.0] * len(ids)

    def add_option(
        self, ids: Sequence[int], options: Sequence[Sequence[int]], logprobs: Sequence[float] | None = None
    ) -> None:
        """A reply from a menu. Where the menu left a single token, the policy chose nothing."""
        self.add_reply(ids, logprobs)
        for depth, position in enumerate(range(self.reply_starts[-1], len(self.ids))):
            if len(allowed := allowed_next(options, ids[:depth])) > 1:
                self.allowed[position] = allowed
            self.written[position] = position in self.allowed


class ChatFormat:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, eos_ids: Iterable[int] = ()) -> None:
        self.tokenizer = tokenizer
        self.template = tokenizer.chat_template or _PLAIN_TEMPLATE
        declared = [token for token in (tokenizer.eos_token_id, *eos_ids) if token is not None]
        special = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
        closing = self._encode(self._after_reply([], generation_prompt=False))
        self.end_of_turn: int = next(
            token for token in (*closing, *declared) if token in {*special, *declared}
        )
        self.stop_ids = frozenset({self.end_of_turn, *declared})

    def before_reply(self, so_far: Sequence[int], messages: Sequence[Message]) -> list[int]:
        """The ids between those so far and the next reply: the opening, or else the newest observation."""
        if not so_far:
            return self._encode(self._render(messages, generation_prompt=True))
        ids = self._encode(self._after_reply([messages[-1]], generation_prompt=True))
        if self.end_of_turn not in ids[:2]:  # at most a space stands between a reply and its closing token
            return ids
        return ids[ids.index(self.end_of_turn) + (so_far[-1] == self.end_of_turn) :]

    def reply(self, text: str) -> list[int]:
        return [*self._encode(text), self.end_of_turn]

    def text(self, reply: Sequence[int]) -> str:
        ids = [token for token in reply if token not in self.stop_ids]
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def episode(self, messages: Sequence[Message]) -> Tokens:
        """The tokens of an episode in which a model had written these replies."""
        tokens = Tokens()
        for position, message in enumerate(messages):
            if message["role"] == "assistant":
                tokens.add_context(self.before_reply(tokens.ids, messages[:position]))
                tokens.add_reply(self.reply(message["content"]))
        return tokens

    def _after_reply(self, following: list[Message], generation_prompt: bool) -> str:
        # A stand-in history, because a template may rewrite the real one, for instance to drop past thinking.
        history = [Message(role="user", content="?"), Message(role="assistant", content=_MARK)]
        return self._render([*history, *following], generation_prompt).partition(_MARK)[2]

    def _render(self, messages: Sequence[Message], generation_prompt: bool) -> str:
        conversation: Any = list(messages)
        text = self.tokenizer.apply_chat_template(
            conversation,
            chat_template=None if self.tokenizer.chat_template else _PLAIN_TEMPLATE,
            add_generation_prompt=generation_prompt,
            tokenize=False,
        )
        return str(text)

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
