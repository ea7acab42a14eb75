"""What the warm start imitates: a policy's play, or a file of transcripts."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple, Protocol, Self

from pydantic import BaseModel, model_validator

from dispatchlab.envs import Message, Problem, play
from dispatchlab.envs.loop import chats_of, demonstrate
from dispatchlab.envs.menus import STEPS
from dispatchlab.envs.transcript import decisions_in
from dispatchlab.errors import InputError
from dispatchlab.files import read_jsonl, validate
from dispatchlab.stage_config import TaskFile
from dispatchlab.train.planning.task_supply import Stream


class Demonstration(NamedTuple):
    name: str
    """For a message about it."""
    messages: Sequence[Message]


class Teacher(Protocol):
    def __getitem__(self, index: int) -> Demonstration:
        """The warm start's example with this number."""

    def sample(self) -> list[Demonstration]:
        """Examples to check limits on."""


@dataclass(frozen=True)
class PolicyTeacher:
    stream: Stream
    policy: str | None
    """`None` leaves the choice to each task's environment."""
    replies: int | None = None

    def __getitem__(self, index: int) -> Demonstration:
        problem = self.stream[index]
        if (demonstration := self._play(problem, index)) is None:
            raise InputError(
                f"warmstart.tasks: {problem.environment.name} has no plan to imitate for {problem.task.id}"
            )
        return demonstration

    def sample(self) -> list[Demonstration]:
        return list(filter(None, map(self._play, self.stream.sample())))

    def has_a_plan(self) -> bool:
        return any(self.policy or each.environment.teacher(each.task) for each in self.stream.sample())

    def _play(self, problem: Problem, index: int = 0) -> Demonstration | None:
        if self.policy is None:
            transcript = demonstrate(problem)
        else:
            (transcript,) = play([problem], problem.environment.policies[self.policy])
        if transcript is None:
            return None
        chat = Random(index).choice(chats_of(problem, transcript.messages)[: self.replies])
        return Demonstration(f"task {problem.task.id}", chat)


class _Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str
    tool_calls: list[Any] | None = None

    @model_validator(mode="after")
    def _is_all_text(self) -> Self:
        if self.tool_calls:
            raise ValueError("has `tool_calls`, but only `content` is learned; write the calls there")
        return self


class _Row(BaseModel):
    """As `dispatchlab eval -o` writes it, or any row of a chat data set."""

    id: Any = None
    mode: Any = None
    messages: list[_Message]

    @model_validator(mode="after")
    def _is_an_episode(self) -> Self:
        roles = [each.role for each in self.messages]
        turns = roles[1:] if roles[:1] == ["system"] else roles
        if len(turns) < 2 or any(role != ("user", "assistant")[n % 2] for n, role in enumerate(turns)):
            raise ValueError(
                "messages: after any system message, user and assistant must take turns at least once"
            )
        return self


class FileTeacher:
    """The transcripts are learned as they stand, with their own prompts."""

    def __init__(self, path: Path, seed: int, replies: int | None = None) -> None:
        self._path, self._seed = path, seed
        self._rows: list[Demonstration] = []
        self.task_ids: set[str] = set()
        self.failed_requests = 0
        for place, data in read_jsonl(path):
            if not isinstance(data, dict):
                raise InputError(f"{place}: must be one object, with `messages`; give each transcript a line")
            if data.get("failure"):
                self.failed_requests += 1
                continue
            if "messages" not in data:
                raise InputError(
                    f"{place}: has no `messages`; `dispatchlab eval -o` writes whole transcripts"
                )
            row = validate(_Row, data, place)
            messages = [Message(role=each.role, content=each.content) for each in row.messages]
            chats = decisions_in(messages)[:replies] if row.mode == STEPS else [messages]
            self._rows += [Demonstration(place, chat) for chat in chats]
            self.task_ids.add(str(row.id))
        if not self._rows:
            raise InputError(f"{path}: holds no transcripts")

    @property
    def fingerprint(self) -> TaskFile:
        texts = "\0".join(message["content"] for row in self._rows for message in row.messages)
        return TaskFile(source=str(self._path), sha256=sha256(texts.encode(errors="replace")).hexdigest())

    def __getitem__(self, index: int) -> Demonstration:
        epoch, position = divmod(index, len(self._rows))
        return Random(f"{self._seed}/{epoch}").sample(self._rows, len(self._rows))[position]

    def sample(self) -> list[Demonstration]:
        return self._rows
