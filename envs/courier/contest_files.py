"""The contest's CSV files: scenarios, and a submission."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from dispatchlab.envs.courier.episode import read
from dispatchlab.envs.courier.task import CourierTask, Scenario
from dispatchlab.envs.formats import Split
from dispatchlab.envs.replies import to_json
from dispatchlab.errors import InputError
from dispatchlab.files import parse_json
from dispatchlab.tables import Table, read_table, write_table

_KEYS = ("datapointID", "subtaskID")
_SCENARIO = (*_KEYS, *Scenario.model_fields)
_SOLUTION = ("target_actions", "oracle_score")
_SUBMISSION = (*_KEYS, "answer")
_MALFORMED = "MALFORMED"
"""Stands in for a reply that is no answer. It scores 0 as well, and no model's text reaches a spreadsheet."""


class ContestFiles:
    suffix = ".csv"

    def read_tasks(self, path: Path) -> Iterator[tuple[str, Any]]:
        table = _open(path, _SCENARIO)
        for place, cells in _rows(table, "target_actions"):
            row: dict[str, Any] = {"id": cells["datapointid"], "grid": cells["grid"]}
            row["target_actions"] = cells.get("target_actions") or None
            row["subtask"] = _plain(float(table.number(cells["subtaskid"], f"{place}: subtaskID")))
            if not cells["packages"]:
                raise InputError(f"{place}: packages is missing")
            row["packages"] = parse_json(cells["packages"], f"{place}: packages")
            numbers = [*Scenario.model_fields, *["oracle_score"] * bool(cells.get("oracle_score"))]
            for name in (each for each in numbers if each not in row):
                row[name] = _plain(float(table.number(cells[name], f"{place}: {name}")))
            yield place, row

    def write_tasks(self, path: Path, tasks: Sequence[CourierTask], split: Split) -> None:
        columns = _SCENARIO if split == "test" else (*_SCENARIO, *_SOLUTION)
        rows = []
        for task in tasks:
            row = task.model_dump(mode="json")
            row.update(zip(_KEYS, (task.id, task.subtask), strict=True))
            row["packages"] = to_json([{key: _plain(each[key]) for key in each} for each in row["packages"]])
            rows.append([_plain(row[column]) for column in columns])
        write_table(path, columns, rows)

    def read_answers(self, path: Path, tasks: Sequence[CourierTask]) -> Iterator[tuple[str, Any]]:
        table, subtasks = _open(path, _SUBMISSION), {task.id: task.subtask for task in tasks}
        for place, cells in _rows(table, "answer"):
            task_id, subtask = cells["datapointid"], table.number(cells["subtaskid"], f"{place}: subtaskID")
            if subtasks.get(task_id, subtask) != subtask:
                raise InputError(
                    f"{place}: subtaskID is {subtask}, but the scenario's is {subtasks[task_id]}"
                )
            yield place, {"id": task_id, "mode": "contest", "replies": [cells["answer"]]}

    def write_answers(
        self, path: Path, tasks: Sequence[CourierTask], answers: Sequence[Mapping[str, Any]]
    ) -> None:
        rows = []
        for task, answer in zip(tasks, answers, strict=True):
            reading = read("".join(answer["replies"]), answer["mode"])
            rows.append([task.id, task.subtask, _MALFORMED if reading.flaw else ";".join(reading.actions)])
        write_table(path, _SUBMISSION, rows)


def _open(path: Path, columns: Sequence[str]) -> Table:
    def is_header(row: list[str], _: list[str]) -> bool:
        return _KEYS[0].lower() in map(str.lower, row) and len(row) > 1

    table = read_table(path, is_header, f"the columns {', '.join(columns)}", stray_quotes="answer" in columns)
    header = [name.lower() for name in table.header]
    for column in columns:
        if (count := header.count(column.lower())) != 1:
            raise InputError(f"{path}: has {'more than one' if count else 'no'} column {column}")
    return table


def _rows(table: Table, actions: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Cells by lower-case column. The column of `actions` takes the surplus of a line that lacks quotes."""
    header = [name.lower() for name in table.header]
    for line, cells in table.rows:
        place, surplus = f"{table.path}, row {line}", len(cells) - len(header)
        if surplus > 0:
            if actions not in ("answer", header[-1]):
                raise InputError(f"{place}: has more cells than the header; does `packages` lack its quotes?")
            start = header.index(actions)
            stop = start + surplus + 1
            cells = [*cells[:start], table.separator.join(cells[start:stop]), *cells[stop:]]
        yield place, dict(zip_longest(header, cells, fillvalue=""))


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
