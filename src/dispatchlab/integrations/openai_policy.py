"""Any OpenAI-compatible server as a policy."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from dispatchlab.envs import Situation
from dispatchlab.errors import InputError

_LONGEST_REASON = 300
_BROKEN_OFF = ("error", "abort", "content_filter")


class OpenAIPolicy:
    """It gives up an episode whose request fails, and says so in `failures`, so that it isn't scored."""

    def __init__(
        self,
        model: str,
        base_url: str,
        concurrency: int,
        retries: int,
        timeout: float,
        max_tokens: int | None,
    ) -> None:
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY holds a character that no key has, such as a curly quote")
        try:
            self._client = openai.OpenAI(
                base_url=base_url, api_key=self._key or "none", max_retries=retries, timeout=timeout
            )
        except Exception as error:  # its HTTP library's InvalidURL has no narrower base
            raise InputError(f"--base-url: {error}") from error
        self._settings: dict[str, Any] = {"model": model, "temperature": 0}
        self._settings |= {"max_tokens": max_tokens} if max_tokens else {}
        self._concurrency = concurrency
        self.failures: dict[str, str] = {}
        self.cut_off: set[str] = set()

    def reply(self, situations: Sequence[Situation[Any]]) -> list[str | None]:
        with ThreadPoolExecutor(self._concurrency) as threads:
            return list(threads.map(self._ask, situations))

    def _ask(self, situation: Situation[Any]) -> str | None:
        messages: Any = list(situation.messages)
        try:
            choice = self._client.chat.completions.create(messages=messages, **self._settings).choices[0]
            if choice.finish_reason == "length":
                self.cut_off.add(situation.task_id)
            if choice.finish_reason not in _BROKEN_OFF:
                return self._without_key("" + (choice.message.content or ""))
            reason = f"the server broke off, with finish_reason {choice.finish_reason}"
        except openai.OpenAIError as error:
            reason = f"{type(error).__name__}: {error}"
        except (AttributeError, LookupError, TypeError, ValueError):  # the client checks no response
            reason = "the server's answer is no chat completion"
        self.failures[situation.task_id] = self._without_key(reason)[:_LONGEST_REASON]
        return None

    def _without_key(self, text: str) -> str:
        """A server may quote it. One as short as `x` is a stand-in, and would match ordinary words."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
