"""All that a run folder holds, as far as it can be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, RootModel

from dispatchlab.errors import InputError
from dispatchlab.files import parse_json, read_jsonl, read_text, validate
from dispatchlab.runs import BASE, STAGES, RunFolder, StageConfig, StageFolder, StageResult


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
class Stage:
    config: StageConfig | None = None
    result: StageResult | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    episodes: list[ValEpisode] = field(default_factory=list)


class RunRecord:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.missing: list[str] = []
        self.stages = {name: self._read(name, folder.stage(name)) for name in STAGES}

    @property
    def results(self) -> dict[str, StageResult]:
        return {name: stage.result for name, stage in self.stages.items() if stage.result}

    @contextmanager
    def noting_gaps(self) -> Iterator[None]:
        """What can't be read is named on the page, and takes nothing else with it."""
        try:
            yield
        except InputError as error:
            note = str(error).removeprefix(f"{self.folder.path}/")
            self.missing += [note] * (note not in self.missing)

    def _read(self, name: str, folder: StageFolder) -> Stage:
        stage = Stage()
        if not folder.path.is_dir():
            self.missing.append(f"{name} has not been run.")
            return stage
        with self.noting_gaps():
            stage.config = folder.config()
        with self.noting_gaps():
            # Only whole lines, since training may be in the middle of the last.
            for line in read_text(folder.metrics).split("\n")[:-1] if name != BASE else ():
                place = f"{folder.metrics}, row {len(stage.steps) + 1}"
                stage.steps.append(validate(_Step, parse_json(line, place), place).root)
        with self.noting_gaps():
            stage.result = folder.stored_result()
            if stage.result is None:
                raise InputError(
                    f"{name} is unfinished after {len(stage.steps)} steps, and has no val score."
                )
            stage.episodes = [
                validate(ValEpisode, row, place) for place, row in read_jsonl(folder.transcripts)
            ]
            episodes = sum(each.episodes for each in stage.result.val.values())
            if len(stage.episodes) < episodes:
                self.missing.append(
                    f"{name} has transcripts of only {len(stage.episodes)} of {episodes} episodes."
                )
        if stage.result and len(stage.steps) < stage.result.steps:
            self.missing.append(
                f"{name} has metrics for only {len(stage.steps)} of {stage.result.steps} steps."
            )
        return stage
