"""A model on an OpenAI-compatible server."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dispatchlab.errors import InputError

_ADDRESS = re.compile(r"https?://(\S+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?")
_LONGEST_REASON = 300
_BROKEN_OFF = ("error", "abort", "content_filter")


class RequestError(Exception):
    """A request got no answer. The message says why, and never holds the key."""


@dataclass(frozen=True)
class Completion:
    text: str
    cut_off: bool


def is_address(base_url: str) -> bool:
    return bool(_ADDRESS.fullmatch(base_url))


class ChatServer:
    """It asks at temperature 0, and may be used from several threads."""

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

    def complete(self, messages: Sequence[Mapping[str, Any]], max_tokens: int | None = None) -> Completion:
        import openai

        request: dict[str, Any] = {"model": self._model, "messages": list(messages), "temperature": 0}
        if max_tokens:
            request["max_tokens"] = max_tokens
        try:
            choice = self._client.chat.completions.create(**request).choices[0]
            if choice.finish_reason not in _BROKEN_OFF:
                text = self._without_key("" + (choice.message.content or ""))
                return Completion(text, cut_off=choice.finish_reason == "length")
            reason = f"the server broke off, with finish_reason {choice.finish_reason}"
        except openai.OpenAIError as error:
            reason = f"{type(error).__name__}: {error}"
        except (AttributeError, LookupError, TypeError, ValueError):  # the client checks no response
            reason = "the server's answer is no chat completion"
        raise RequestError(self._without_key(reason)[:_LONGEST_REASON])

    def _without_key(self, text: str) -> str:
        """A server may quote it. One as short as `x` is a stand-in, and would match ordinary words."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
