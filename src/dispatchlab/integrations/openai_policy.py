"""Any OpenAI-compatible server as a policy."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dispatchlab.chat_server import ChatServer, RequestError
from dispatchlab.envs import Situation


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
        self._server = ChatServer(model, base_url, retries, timeout, "OPENAI_API_KEY", "--base-url")
        self._max_tokens = max_tokens
        self._concurrency = concurrency
        self.failures: dict[str, str] = {}
        self.cut_off: set[str] = set()

    def reply(self, situations: Sequence[Situation[Any]]) -> list[str | None]:
        with ThreadPoolExecutor(self._concurrency) as threads:
            return list(threads.map(self._ask, situations))

    def _ask(self, situation: Situation[Any]) -> str | None:
        try:
            completion = self._server.complete(situation.prompt, self._max_tokens)
        except RequestError as error:
            self.failures[situation.task_id] = str(error)
            return None
        if completion.cut_off:
            self.cut_off.add(situation.task_id)
        return completion.text
