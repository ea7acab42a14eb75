"""Any OpenAI-compatible server as a policy."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dispatchlab.chat_server import ChatServer, Completion, RequestError
from dispatchlab.envs import Situation
from dispatchlab.integrations.native_tools import as_reply, native_turn

_CUT_OFF_WHILE_REASONING = (
    "ran out of tokens while still reasoning, and gave no answer. "
    "Raise --max-reply-tokens, or have the server reason less"
)
_ONLY_REASONING = (
    "sent reasoning and no answer, which counts as an empty reply. "
    "If the answer stands in the reasoning, the server's reasoning parser doesn't suit the model's template"
)
_NOTHING = "sent an empty reply. If it always does, check the server's chat template and stop tokens"


class OpenAIPolicy:
    """It gives up an episode whose request fails, and says so in `failures`, so that it isn't scored.

    As with a local model, a reply that was cut off is its episode's last.
    """

    def __init__(
        self,
        model: str,
        base_url: str,
        concurrency: int,
        retries: int,
        timeout: float,
        max_tokens: int | None,
        tools: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self._server = ChatServer(model, base_url, retries, timeout, "OPENAI_API_KEY", "--base-url")
        self._max_tokens = max_tokens
        self._tools = tools
        self._concurrency = concurrency
        self._completions: dict[int, list[Completion]] = {}
        """Those of each slot's latest episode."""
        self.failures: dict[str, str] = {}
        self.cut_off: set[str] = set()

    def reply(self, situations: Sequence[Situation[Any]]) -> list[str | None]:
        with ThreadPoolExecutor(self._concurrency) as threads:
            return list(threads.map(self._ask, situations))

    def _ask(self, situation: Situation[Any]) -> str | None:
        if situation.replies_given == 0:
            self._completions[situation.slot] = []
        earlier = self._completions.setdefault(situation.slot, [])
        if earlier and earlier[-1].cut_off:
            return None
        try:
            completion = self._server.complete(self._chat(situation), self._max_tokens, self._tools)
        except RequestError as error:
            self.failures[situation.task_id] = str(error)
            return None
        earlier.append(completion)
        if completion.cut_off:
            self.cut_off.add(situation.task_id)
        reply = as_reply(completion)
        if not reply.strip():
            self._explain_silence(completion)
        return reply

    def _chat(self, situation: Situation[Any]) -> Sequence[Mapping[str, Any]]:
        """With tools, a turn that the model took by native calls is shown to it as such."""
        if not self._tools:
            return situation.prompt
        completions = self._completions[situation.slot]
        start = len(situation.messages) - 2 * len(completions)
        chat: list[Mapping[str, Any]] = list(situation.messages[:start])
        for turn, completion in enumerate(completions):
            reply, observation = situation.messages[start + 2 * turn : start + 2 * turn + 2]
            chat += native_turn(completion, observation["content"], turn) or [reply, observation]
        return chat

    def _explain_silence(self, completion: Completion) -> None:
        if completion.reasoning:
            self._server.remark(_CUT_OFF_WHILE_REASONING if completion.cut_off else _ONLY_REASONING)
        elif not completion.cut_off:
            self._server.remark(_NOTHING)
