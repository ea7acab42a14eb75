"""All that a run folder holds, as far as it can be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, RootModel

from dispatchlab.errors import InputError
from dispatchlab.files import parse_json, read_jsonl, read_text, validate
from dispatchlab.runs import RunFolder, StageResult
from dispatchlab.stage import BASE, WARM_START, Stage
from dispatchlab.stage_config import StageConfig


class _Message(BaseModel):
    role: str
    content: str


class ValEpisode(BaseModel):
    id: str
    val: str
    mode: str
    score: float
    rewards: dict[str, float]
    faults: dict[str, int]
    replies: list[str]
    messages: list[_Message]


_Step = RootModel[dict[str, float | None]]


@dataclass
class StageRecord:
    config: StageConfig | None = None
    result: StageResult | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    episodes: list[ValEpisode] = field(default_factory=list)


class RunRecord:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.missing: list[str] = []
        begun = {stage: self._read(stage) for stage in folder.stages()}
        self.config = next((each.config for each in reversed(begun.values()) if each.config), None)
        """The newest that can be read."""
        planned = {BASE, WARM_START, *(self.config.curriculum.phases if self.config else ())}
        self.missing += [f"{stage} has not been run." for stage in sorted(planned - begun.keys())]
        self.stages = {stage: begun.get(stage, StageRecord()) for stage in sorted({*planned, *begun})}

    @property
    def phases(self) -> dict[Stage, list[dict[str, Any]]]:
        """The metrics of each, by step."""
        return {stage: record.steps for stage, record in self.stages.items() if stage.is_phase}

    @property
    def results(self) -> dict[str, StageResult]:
        return {stage.name: record.result for stage, record in self.stages.items() if record.result}

    @contextmanager
    def noting_gaps(self) -> Iterator[None]:
        """What can't be read is named on the page, and takes nothing else with it."""
        try:
            yield
        except InputError as error:
            note = str(error).removeprefix(f"{self.folder.path}/")
            if note not in self.missing:
                self.missing.append(note)

    def _read(self, stage: Stage) -> StageRecord:
        record, folder = StageRecord(), self.folder.stage(stage)
        with self.noting_gaps():
            record.config = folder.config()
        with self.noting_gaps():
            # Only whole lines, since training may be in the middle of the last.
            for line in read_text(folder.metrics).split("\n")[:-1] if stage != BASE else ():
                place = f"{folder.metrics}, row {len(record.steps) + 1}"
                record.steps.append(validate(_Step, parse_json(line, place), place).root)
        with self.noting_gaps():
            record.result = folder.stored_result()
            if record.result is None:
                raise InputError(
                    f"{stage} is unfinished after {len(record.steps)} steps, and has no val score."
                )
            record.episodes = [
                validate(ValEpisode, row, place) for place, row in read_jsonl(folder.transcripts)
            ]
            episodes = sum(each.episodes for each in record.result.val.values())
            if len(record.episodes) < episodes:
                self.missing.append(
                    f"{stage} has transcripts of only {len(record.episodes)} of {episodes} episodes."
                )
        if record.result and len(record.steps) < record.result.steps:
            self.missing.append(
                f"{stage} has metrics for only {len(record.steps)} of {record.result.steps} steps."
            )
        return record
