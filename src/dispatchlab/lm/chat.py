"""Messages as token ids. Ids are only ever appended, so the trainer sees exactly what was sampled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from transformers import PreTrainedTokenizerBase

from dispatchlab.envs import Message
from dispatchlab.envs.thoughts import mark_open_thought
from dispatchlab.lm.chat_template import ServedTemplate, closing_mark, render
from dispatchlab.lm.masking import Allowed, allowed_next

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
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, eos_ids: Iterable[int] = (), thinking: bool = False
    ) -> None:
        self.tokenizer, self.thinking = tokenizer, thinking
        declared = [token for token in (tokenizer.eos_token_id, *eos_ids) if token is not None]
        self._served = ServedTemplate.of(tokenizer, declared, thinking)
        self.template, self.can_think = self._served.text, self._served.can_think
        self.end_of_turn, self.changes_prompt = self._served.end_of_turn, self._served.changes_prompt
        self.stop_ids = frozenset({self.end_of_turn, *declared})
        self.empty_thought = self._encode(self._served.empty_thought)
        self._prompt_end = self._encode(self._served.after_user)
        self._opened_thought = mark_open_thought(self._served.after_user, "")

    def before_reply(self, so_far: Sequence[int], messages: Sequence[Message]) -> list[int]:
        """The ids between those so far and the next reply: the opening, or else the newest observation."""
        return self._before(so_far, messages, "")

    def before_answer(self, so_far: Sequence[int], messages: Sequence[Message]) -> list[int]:
        """The same for a reply with no thought in it, such as a scripted teacher's or a menu's.

        With thinking on, an empty thought is given and not trained, or the model would unlearn thinking.
        """
        if not self.empty_thought:
            return self.before_reply(so_far, messages)
        return self._before(so_far, messages, self._served.empty_thought)

    def reply(self, text: str) -> list[int]:
        """Encoded where it will stand, since some tokenizers put a space before a text of its own."""
        if self._opened_thought and text.startswith(self._opened_thought):
            text = text.removeprefix(self._opened_thought).lstrip("\n")
        text, start = self._served.reply_lead + text, len(self._prompt_end)
        ids = self._encode(self._served.after_user + text)
        return [*(ids[start:] if ids[:start] == self._prompt_end else self._encode(text)), self.end_of_turn]

    def text(self, reply: Sequence[int]) -> str:
        ids = [token for token in reply if token not in self.stop_ids]
        text = str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))
        return text.removeprefix(self._served.reply_lead)

    def episode(self, messages: Sequence[Message]) -> Tokens:
        """The tokens of an episode in which a model had written these replies."""
        tokens = Tokens()
        for position, message in enumerate(messages):
            if message["role"] == "assistant":
                has_thought = self.thinking and closing_mark(message["content"])
                before = self.before_reply if has_thought else self.before_answer
                tokens.add_context(before(tokens.ids, messages[:position]))
                tokens.add_reply(self.reply(message["content"]))
        return tokens

    def every_mark(self) -> set[int]:
        """The ids of a short episode, which hold all that the template itself writes."""
        turn = [Message(role="user", content="?"), Message(role="assistant", content="?")]
        return set(self.episode([Message(role="system", content="?"), *turn, *turn]).ids)

    def _before(self, so_far: Sequence[int], messages: Sequence[Message], ending: str) -> list[int]:
        if not so_far:
            return self._encode(render(self.tokenizer, self.template, messages, True) + ending)
        # A stand-in history, because a template may rewrite the real one, for instance to drop past thinking.
        history = [Message(role="user", content="?"), Message(role="assistant", content=_MARK), messages[-1]]
        ids = self._encode(render(self.tokenizer, self.template, history, True).partition(_MARK)[2] + ending)
        if self.end_of_turn not in ids[:2]:  # a tokenizer may put a space first
            return ids
        return ids[ids.index(self.end_of_turn) + (so_far[-1] == self.end_of_turn) :]

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
