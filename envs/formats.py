"""How an environment's tasks and answers stand in files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from dispatchlab.files import read_jsonl, write_jsonl

Split = Literal["train", "val", "test"]


class FileFormat(Protocol):
    """How an environment reads and writes task and answer files other than JSONL.

    A reader yields pairs: a place to name in error messages, and the row as JSONL would hold it.

    Attributes:
        suffix: The extension of such files, with its dot.
    """

    suffix: str

    def read_tasks(self, path: Path) -> Iterator[tuple[str, Any]]:
        """Yield the place and the fields of each task in the file."""

    def write_tasks(self, path: Path, tasks: Sequence[Any], split: Split) -> None:
        """Write the tasks. A format may leave out the answer keys of some splits."""

    def read_answers(self, path: Path, tasks: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        """Yield the place and the fields of each answer to these tasks."""

    def write_answers(self, path: Path, tasks: Sequence[Any], answers: Sequence[Mapping[str, Any]]) -> None:
        """Write the answers to these tasks."""


class JsonLines:
    """The default `FileFormat`, with one JSON object a line. Every environment takes it as `.jsonl`."""

    suffix = ".jsonl"

    def read_tasks(self, path: Path) -> Iterator[tuple[str, Any]]:
        return read_jsonl(path)

    def write_tasks(self, path: Path, tasks: Sequence[Any], split: Split) -> None:
        write_jsonl(path, (task.model_dump(mode="json") for task in tasks))

    def read_answers(self, path: Path, tasks: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        return read_jsonl(path)

    def write_answers(self, path: Path, tasks: Sequence[Any], answers: Sequence[Mapping[str, Any]]) -> None:
        write_jsonl(path, answers)
