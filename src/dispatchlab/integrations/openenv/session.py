"""One client's episodes, one after another."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from secrets import randbits
from threading import Lock
from typing import Any
from uuid import uuid4

from openenv.core import env_server
from openenv.core.env_server.types import EnvironmentMetadata

from dispatchlab.envs import Environment, Message, Problem, Prompt, Task
from dispatchlab.envs.base import PromptStyle
from dispatchlab.envs.formats import Split
from dispatchlab.envs.loop import Conversation
from dispatchlab.errors import InputError, unknown
from dispatchlab.evaluation import Evaluation
from dispatchlab.files import validate
from dispatchlab.integrations.openenv.models import ChatObservation, EpisodeState, ReplyAction, ResetOptions

# Each client has a thread. Dozens of solvers at once would be no faster, and would starve the event loop
# of the GIL until handshakes and pings time out.
_GENERATING, _GRADING = Lock(), Lock()
_MOST_QUEUED_SECONDS = 20
"""OpenEnv sees that a client has gone only once its reset returns, so such resets must not pile up."""


class Session(env_server.Environment[ReplyAction, ChatObservation, EpisodeState]):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(
        self, environment: Environment[Any], tasks: Mapping[str, Task], prompt: PromptStyle = "full"
    ) -> None:
        """Without `tasks`, each reset generates one."""
        super().__init__()
        self._environment, self._tasks, self._prompt = environment, tasks, prompt
        self._conversation: Conversation | None = None
        self._state = EpisodeState()

    @property
    def state(self) -> EpisodeState:
        return self._state

    def reset(self, seed: int | None = None, episode_id: str | None = None, **more: Any) -> ChatObservation:
        options = validate(ResetOptions, {"seed": seed, "episode_id": episode_id, **more}, "reset")
        mode = self._environment.resolve_mode(options.mode)
        task = self._task(options)
        prompt = Prompt(style=options.prompt or self._prompt)
        self._conversation = Conversation(Problem(self._environment, task, mode, prompt))
        self._state = EpisodeState(
            episode_id=options.episode_id or str(uuid4()),
            task=task.id,
            mode=mode,
            aliases=self._conversation.aliases,
        )
        return _observe(self._conversation.messages)

    def step(self, action: ReplyAction, timeout_s: float | None = None, **_: Any) -> ChatObservation:
        conversation = self._conversation
        if conversation is None or not conversation.open:
            raise InputError("no episode is open; call reset first, on the same WebSocket")
        conversation.advance(action.text())
        self._state.step_count += 1
        if conversation.open:
            return _observe(conversation.messages[-1:], reward=0.0)
        self._state.done = True
        with _GRADING:
            transcript = conversation.finish()
        (result,) = Evaluation([transcript]).to_json()["episodes"]
        return ChatObservation(messages=[], result=result, reward=result["score"], done=True)

    def get_metadata(self) -> EnvironmentMetadata:
        environment = self._environment
        tasks = f"{len(self._tasks)} fixed tasks" if self._tasks else f"Tiers: {', '.join(environment.tiers)}"
        description = f"{tasks}. Modes: {', '.join(environment.modes)}."
        return EnvironmentMetadata(
            name=environment.name, description=description, version=version("dispatchlab")
        )

    def _task(self, options: ResetOptions) -> Task:
        seed = randbits(32) if options.seed is None else options.seed
        if not self._tasks:
            tier = self._environment.tiers[0] if options.task_id is None else options.task_id
            return self._generate(tier, options.split, seed)
        if "split" in options.model_fields_set:
            raise InputError("reset: `split` is for generated tasks, and this server has fixed ones")
        if options.task_id is None:
            return list(self._tasks.values())[seed % len(self._tasks)]
        if options.task_id not in self._tasks:
            raise InputError(unknown("task", options.task_id, self._tasks))
        return self._tasks[options.task_id]

    def _generate(self, tier: str, split: Split, seed: int) -> Task:
        if not _GENERATING.acquire(timeout=_MOST_QUEUED_SECONDS):
            raise InputError("reset: the server is busy generating other clients' tasks; try again")
        try:
            task: Task = self._environment.task(tier, split, 0, seed)
        finally:
            _GENERATING.release()
        return task


def _observe(messages: Sequence[Message], reward: float | None = None) -> ChatObservation:
    return ChatObservation.model_validate({"messages": messages, "reward": reward})
