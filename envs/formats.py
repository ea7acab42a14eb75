"""How an environment's tasks and answers stand in files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from dispatchlab.files import read_jsonl, write_jsonl

Split = Literal["train", "val", "test"]


class FileFormat(Protocol):
    """A reader gives each row as JSONL would hold it, after the place to name in a message about it."""

    suffix: str

    def read_tasks(self, path: Path) -> Iterator[tuple[str, Any]]: ...

    def write_tasks(self, path: Path, tasks: Sequence[Any], split: Split) -> None: ...

    def read_answers(self, path: Path, tasks: Sequence[Any]) -> Iterator[tuple[str, Any]]: ...

    def write_answers(
        self, path: Path, tasks: Sequence[Any], answers: Sequence[Mapping[str, Any]]
    ) -> None: ...


class JsonLines:
    """Every environment reads and writes this, in a file named `.jsonl`."""

    suffix = ".jsonl"

    def read_tasks(self, path: Path) -> Iterator[tuple[str, Any]]:
        return read_jsonl(path)

    def write_tasks(self, path: Path, tasks: Sequence[Any], split: Split) -> None:
        write_jsonl(path, (task.model_dump(mode="json") for task in tasks))

    def read_answers(self, path: Path, tasks: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        return read_jsonl(path)

    def write_answers(self, path: Path, tasks: Sequence[Any], answers: Sequence[Mapping[str, Any]]) -> None:
        write_jsonl(path, answers)
