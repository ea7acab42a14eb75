"""A model on an OpenAI-compatible server."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

from pydantic import BaseModel, Field

from dispatchlab.errors import InputError
from dispatchlab.terminal import printable

_ADDRESS = re.compile(r"https?://(\S+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?")
_LONGEST_REASON = 300
_BROKEN_OFF = ("error", "abort", "content_filter")
_REASONING_FIELDS = {"reasoning_content", "reasoning", "reasoning_details"}

# By parameter: how an error refuses it, and what the user is told of the way round.
_REFUSALS = {
    "temperature": (
        re.compile(r"\btemperature\b"),
        "refuses temperature 0, so it samples at its own, and its answers may differ from run to run",
    ),
    # A limit that is merely too high must not lead to a name that the server might ignore.
    "max_tokens": (
        re.compile(r"(?s)^(?!.*too large)(?=.*\bmax_tokens\b).*(max_completion_tokens|unsupported)"),
        "refuses max_tokens, so it is sent max_completion_tokens",
    ),
    "tools": (
        re.compile(r"\btools\b|\btool[ _]choice\b"),
        "refuses native tools, so it is to write its calls as text",
    ),
}


class RequestError(Exception):
    """A request got no answer. The message says why, and never holds the key."""


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool
    tool_calls: Sequence[Mapping[str, Any]] = ()
    """As the server sent them."""
    reasoning: Mapping[str, Any] = field(default_factory=dict)
    """What the server set apart from the answer, under its own names for it."""


class _Part(BaseModel, extra="allow"):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None

    @property
    def is_reasoning(self) -> bool:
        return self.type.startswith(("thinking", "reasoning"))


class _Message(BaseModel, extra="allow"):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None

    def completion(self, cut_off: bool) -> Completion:
        content = self.content if isinstance(self.content, list) else [self.content or self.refusal or ""]
        parts = [_Part.model_construct(text=each) if isinstance(each, str) else each for each in content]
        text = "".join(part.text or part.refusal or "" for part in parts if not part.is_reasoning)
        extra = self.model_extra or {}
        reasoning = {name: extra[name] for name in extra.keys() & _REASONING_FIELDS if extra[name]}
        if any(part.is_reasoning for part in parts):
            reasoning["content"] = [part.model_dump(exclude_none=True) for part in parts]
        return Completion(text, cut_off, self.tool_calls or (), reasoning)


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Response(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def is_address(base_url: str) -> bool:
    return bool(_ADDRESS.fullmatch(base_url))


class ChatServer:
    """It asks at temperature 0, and may be used from several threads.

    Where the server refuses a parameter, it asks again without, says so once, and remembers.
    """

    def __init__(
        self, model: str, base_url: str, retries: int, timeout: float, key_variable: str, address_name: str
    ) -> None:
        """`address_name` is what the user knows `base_url` as."""
        import openai  # slow to import, and most commands never need it

        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_variable} holds a character that no key has, such as a curly quote")
        try:
            self._client = openai.OpenAI(
                base_url=base_url, api_key=self._key or "none", max_retries=retries, timeout=timeout
            )
        except Exception as error:  # its HTTP library's InvalidURL has no narrower base
            raise InputError(f"{address_name}: {error}") from error
        self._model = model
        self._refused: frozenset[str] = frozenset()
        self._remarks: set[str] = set()
        self._lock = Lock()

    def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        max_tokens: int | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
    ) -> Completion:
        import openai

        wanted: dict[str, Any] = {"temperature": 0}
        if max_tokens:
            wanted["max_tokens"] = max_tokens
        if tools:
            wanted["tools"] = list(tools)
        try:
            choice = self._choice_in(self._send(messages, wanted))
        except openai.OpenAIError as error:
            reason = self._without_key(f"{type(error).__name__}: {error}")
            raise RequestError(reason[:_LONGEST_REASON]) from None
        return choice.message.completion(cut_off=choice.finish_reason == "length")

    def remark(self, text: str) -> None:
        """Tell the user something about this model, once."""
        with self._lock:
            if text not in self._remarks:
                self._remarks.add(text)
                print(printable(f"The served model {self._model} {text}."), file=sys.stderr)

    def _send(self, messages: Sequence[Mapping[str, Any]], wanted: Mapping[str, Any]) -> str:
        import openai

        refused = self._refused
        while True:
            request = {name: value for name, value in wanted.items() if name not in refused}
            if "max_tokens" in wanted and "max_tokens" in refused:
                request["max_completion_tokens"] = wanted["max_tokens"]
            chat: Any = list(messages)
            try:
                response = self._client.chat.completions.with_raw_response.create(
                    model=self._model, messages=chat, **request
                )
                break
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                complaint = str(error).lower()
                named = {name for name in request.keys() & _REFUSALS if _REFUSALS[name][0].search(complaint)}
                if not named:
                    raise
                refused |= named
            except UnicodeEncodeError:
                raise RequestError("a message holds half a character, which can't be sent") from None
        # Only now that it has helped, since an error may name a parameter in passing.
        with self._lock:
            self._refused |= refused
        for name in sorted(refused):
            self.remark(_REFUSALS[name][1])
        return response.text

    def _choice_in(self, body: str) -> _Choice:
        try:
            # Written afresh, since a server's own escapes could hide the key.
            plain = self._without_key(json.dumps(json.loads(body)))
            choice = _Response.model_validate(json.loads(plain)).choices[0]
        except (ValueError, RecursionError):
            raise RequestError("the server's answer is no chat completion") from None
        if choice.finish_reason in _BROKEN_OFF:
            raise RequestError(f"the server broke off, with finish_reason {choice.finish_reason}")
        return choice

    def _without_key(self, text: str) -> str:
        """A server may quote it. One as short as `x` is a stand-in, and would match ordinary words."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
