"""Tasks and answers on disk, and tasks on the Hugging Face Hub."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatchlab.envs.aliases import in_own_names
from dispatchlab.envs.base import DoubtsTasks, Environment, Problem, Prompt, Task, TaskT
from dispatchlab.envs.formats import FileFormat, JsonLines, Split
from dispatchlab.envs.menus import MenuEpisode
from dispatchlab.errors import InputError
from dispatchlab.files import validate
from dispatchlab.terminal import printable

_DATA_SET = re.compile(r"(?P<name>[^:]+)(?::(?P<config>[\w.-]*)(?::(?P<split>[\w.-]+))?)?")
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.jsonl)(?<!\.json)(?<!\.csv)(?<!\.txt)(?<!\.vrp)")


def load_tasks(environment: Environment[TaskT], source: str, default_split: str = "test") -> list[TaskT]:
    """Read a file, or a data set as `HUB_ID[:CONFIG[:SPLIT]]`; a folder may stand for `HUB_ID`.

    The environment's doubts about a task go to stderr, each once.
    """
    tasks: dict[str, TaskT] = {}
    doubts: dict[str, list[str]] = {}
    for place, row in _rows(environment, source, default_split):
        task = validate(environment.task_type, row, f"{place}, as a {environment.name} task")
        if tasks.setdefault(task.id, task) is not task:
            raise InputError(f"{place}: the id {task.id!r} is used twice")
        for doubt in environment.doubts(task) if isinstance(environment, DoubtsTasks) else ():
            doubts.setdefault(doubt, []).append(place)
    for doubt, (first, *others) in doubts.items():
        places = f"{first} and {len(others)} more" if others else first
        print(printable(f"{places}: {doubt}"), file=sys.stderr)
    if not tasks:
        raise InputError(f"{source}: holds no tasks")
    return list(tasks.values())


def _format_of(environment: Environment[Any], path: Path) -> FileFormat:
    return JsonLines() if path.suffix.lower() in (".jsonl", ".json") else environment.file_format


def _rows(environment: Environment[Any], source: str, default_split: str) -> Iterator[tuple[str, Any]]:
    parts = _DATA_SET.fullmatch(source)
    if (
        parts
        and not Path(source).is_file()
        and (Path(parts["name"]).is_dir() or _HUB_ID.fullmatch(parts["name"]))
    ):
        return _data_set_rows(source, parts["name"], parts["config"] or None, parts["split"] or default_split)
    return _format_of(environment, Path(source)).read_tasks(Path(source))


def _data_set_rows(source: str, name: str, config: str | None, split: str) -> Iterator[tuple[str, Any]]:
    try:
        import datasets
    except ImportError as error:
        raise InputError(f"{source}: not a file, and reading a data set needs the extra `train`") from error
    try:
        rows = datasets.load_dataset(name, config, split=split)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"{source}: not a file, and not a data set that can be loaded: {error}") from error
    return ((f"{source}, row {number}", row) for number, row in enumerate(rows, start=1))


def save_tasks(path: Path, environment: Environment[Any], tasks: Sequence[Task], split: Split) -> None:
    _format_of(environment, path).write_tasks(path, tasks, split)


def save_answers(path: Path, problems: Sequence[Problem], rows: Sequence[Mapping[str, Any]]) -> None:
    _format_of(problems[0].environment, path).write_answers(path, [each.task for each in problems], rows)


def answer_row(problem: Problem, replies: Sequence[str]) -> dict[str, Any]:
    if isinstance(episode := problem.environment.start(problem.task, problem.mode), MenuEpisode):
        replies = episode.condense(replies)
    return {
        "id": problem.task.id,
        "mode": problem.mode,
        **problem.environment.to_answer(in_own_names(problem, replies), problem.mode),
    }


@dataclass(frozen=True)
class Answers:
    problems: list[Problem]
    """Each task in the mode that its answer names. Failed requests are left out."""
    replies: dict[str, list[str]]
    cut_off: set[str]
    """The ids of the episodes that had run out of tokens."""


def load_answers(
    path: Path, environment: Environment[Any], tasks: Sequence[Task], default_mode: str
) -> tuple[list[Problem], dict[str, list[str]]]:
    """What it takes to play the answers again."""
    answers = read_answers(path, environment, tasks, default_mode)
    return answers.problems, answers.replies


def read_answers(
    path: Path, environment: Environment[Any], tasks: Sequence[Task], default_mode: str
) -> Answers:
    known = {task.id for task in tasks}
    replies: dict[str, list[str]] = {}
    played_as: dict[str, tuple[str, Prompt]] = {}
    failed: set[str] = set()
    cut_off: set[str] = set()
    for place, row in _format_of(environment, path).read_answers(path, tasks):
        task_id = row.get("id") if isinstance(row, dict) else None
        if not isinstance(task_id, str):
            raise InputError(f"{place}: an answer must be an object with an `id` in quotes")
        if row.get("env", environment.name) != environment.name:
            continue  # a mixed run keeps all its transcripts in one file
        if task_id not in known:
            raise InputError(f"{place}: no task has the id {task_id!r}")
        if task_id in replies:
            raise InputError(f"{place}: {task_id!r} is answered twice")
        if row.get("failure"):
            failed.add(task_id)
            continue
        try:
            mode = environment.resolve_mode(str(row.get("mode") or default_mode))
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        texts = row["replies"] if "replies" in row else environment.from_answer(row, mode)
        if texts is None:
            raise InputError(f"{place}: holds no `replies`, nor an answer in the form that `solve` writes")
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"{place}: `replies` must be a list of strings")
        replies[task_id], played_as[task_id] = texts, (mode, Prompt(thinking=row.get("thinking") is True))
        if row.get("cut_off") is True:
            cut_off.add(task_id)
    if missing := [task.id for task in tasks if task.id not in replies and task.id not in failed]:
        raise InputError(f"{path}: no answer for {missing[0]!r} ({len(missing)} of {len(tasks)} are missing)")
    if not replies:
        raise InputError(f"{path}: holds only failed requests")
    problems = [Problem(environment, task, *played_as[task.id]) for task in tasks if task.id in replies]
    return Answers(problems, replies, cut_off)
