"""The files of pack_route beside JSONL: benchmark instances, their solutions, and route sheets."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dispatchlab.envs.formats import JsonLines
from dispatchlab.envs.pack_route import route_sheet
from dispatchlab.envs.pack_route.episodes import waves_in
from dispatchlab.envs.pack_route.itinerary import Itinerary
from dispatchlab.envs.pack_route.plans import as_reply
from dispatchlab.envs.pack_route.sources import benchmark_files
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.errors import InputError
from dispatchlab.files import read_text
from dispatchlab.tables import SUFFIXES, is_workbook


class DayFiles(JsonLines):
    """A file that holds JSON is JSONL, whatever its name."""

    def read_tasks(self, path: Path) -> Iterator[tuple[str, Any]]:
        if _holds_json(path):
            return super().read_tasks(path)
        if path.suffix.lower() in SUFFIXES:
            raise InputError(
                f"{path}: make a task of a table first, with `dispatchlab tasks pack_route --orders`"
            )
        return iter([(str(path), benchmark_files.read_instance(path))])

    def read_answers(self, path: Path, tasks: Sequence[PackRouteTask]) -> Iterator[tuple[str, Any]]:
        if path.suffix.lower() in SUFFIXES and not _holds_json(path):
            return route_sheet.read_route_sheet(path, tasks)
        if path.suffix.lower() == benchmark_files.SOLUTION and not _holds_json(path):
            self.check_output(path, tasks)
            vans = benchmark_files.read_routes(path, tasks[0].instance)
            return iter([(str(path), {"id": tasks[0].id, "vans": vans})])
        return super().read_answers(path, tasks)

    def check_output(self, path: Path, tasks: Sequence[PackRouteTask]) -> None:
        """Refuse, before any solving, a file that can't hold the answers to these tasks."""
        if path.suffix.lower() == benchmark_files.SOLUTION and (len(tasks) > 1 or tasks[0].instance.news):
            raise InputError(
                f"{path}: a solution file holds one plan for one task; use .jsonl, .csv or .xlsx"
            )

    def write_answers(
        self, path: Path, tasks: Sequence[PackRouteTask], answers: Sequence[Mapping[str, Any]]
    ) -> None:
        if path.suffix.lower() in SUFFIXES:
            route_sheet.write_route_sheet(path, list(map(_itinerary, tasks, answers)))
        elif path.suffix.lower() == benchmark_files.SOLUTION:
            self.check_output(path, tasks)
            benchmark_files.write_solution(path, _itinerary(tasks[0], answers[0]))
        else:
            super().write_answers(path, tasks, answers)


def _holds_json(path: Path) -> bool:
    return not is_workbook(path) and read_text(path).lstrip()[:1] in ("{", "[", "")


def _itinerary(task: PackRouteTask, answer: Mapping[str, Any]) -> Itinerary:
    mode = answer["mode"]
    replies = answer["replies"] if "replies" in answer else [as_reply(answer["vans"], mode)]
    return Itinerary.of(task, waves_in(task, replies, mode))
