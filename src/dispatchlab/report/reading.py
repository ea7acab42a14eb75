"""All that a run folder holds, as far as it can be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, RootModel

from dispatchlab.config import Source, by_held_out_label, by_label
from dispatchlab.envs import Problem, Task
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from dispatchlab.files import parse_json, read_jsonl, read_text, validate
from dispatchlab.runs import BestCheckpoint, RunFolder, StageResult, Timing, ValScore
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
    cut_off: bool = False
    rewards: dict[str, float]
    faults: dict[str, int]
    replies: list[str]
    messages: list[_Message]


class TrainerArguments(BaseModel):
    """Those that say what a stage ran on, in a run folder that has no `Timing`."""

    use_cpu: bool
    bf16: bool
    fp16: bool


_Step = RootModel[dict[str, float | None]]


@dataclass
class StageRecord:
    config: StageConfig | None = None
    result: StageResult | None = None
    timing: Timing | None = None
    arguments: TrainerArguments | None = None
    best: BestCheckpoint | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    episodes: list[ValEpisode] = field(default_factory=list)


class RunRecord:
    """The stages of a run that have begun, or only those up to `last`. A label names a kind of val task."""

    def __init__(self, folder: RunFolder, last: Stage | None = None) -> None:
        self.folder = folder
        self.missing: list[str] = []
        self.stages = {each: self._read(each) for each in folder.stages() if last is None or each <= last}
        configs = [record.config for record in self.stages.values() if record.config]
        if not configs:
            raise InputError(f"{folder.path}: no stage's config can be read: {' '.join(self.missing)}")
        self.config = configs[-1]
        """The newest that can be read."""
        to_come = [] if last else [each for each in self.config.curriculum.phases if each > max(self.stages)]
        if max(self.stages) == BASE and self.config.curriculum.warmstart.steps and not last:
            to_come.append(WARM_START)
        expected = {BASE, *to_come, *filter(None, map(self.parent, self.stages))}
        if absent := sorted(expected - self.stages.keys()):
            self._note(f"{', '.join(map(str, absent))} {'has' if len(absent) == 1 else 'have'} not been run.")
        self._tasks: dict[str, dict[str, Task]] = {}

    @property
    def name(self) -> str:
        return self.folder.path.resolve().name

    @property
    def phases(self) -> dict[Stage, list[dict[str, Any]]]:
        """The metrics of each, by step."""
        return {stage: record.steps for stage, record in self.stages.items() if stage.is_phase}

    @property
    def results(self) -> dict[Stage, StageResult]:
        return {stage: record.result for stage, record in self.stages.items() if record.result}

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for result in self.results.values() for label in result.val))

    def parent(self, stage: Stage) -> Stage | None:
        """The stage whose weights it began with. `None` for the base model and an adapter from elsewhere."""
        config = self.stages[stage].config if stage in self.stages else None
        parent = Stage.named(config.parent) if config else Stage(stage.position - 1)
        return parent if parent and BASE <= parent < stage else None

    def val(self, label: str) -> dict[Stage, ValScore]:
        return {stage: result.val[label] for stage, result in self.results.items() if label in result.val}

    def episodes(self, stage: Stage, label: str) -> dict[str, ValEpisode]:
        """By their task's id."""
        return {each.id: each for each in self.stages[stage].episodes if each.val == label}

    def source(self, label: str) -> Source:
        sources = self.config.curriculum.val
        return (by_label(sources) | by_held_out_label(sources)).get(label, sources[0])

    def problem(self, episode: ValEpisode) -> Problem | None:
        """What it takes to play the episode again, or `None` if its task is no longer stored."""
        source = self.source(episode.val)
        if source.env not in self._tasks:
            self._tasks[source.env] = {}
            with self.noting_gaps():
                tasks = load_tasks(source.environment, str(self.folder.val_tasks(source.env)))
                self._tasks[source.env] = {task.id: task for task in tasks}
        if task := self._tasks[source.env].get(episode.id):
            return Problem(source.environment, task, episode.mode, self.config.prompt)
        if self._tasks[source.env]:
            self._note(f"The task {episode.id} is not among the stored val tasks.")
        return None

    @contextmanager
    def noting_gaps(self) -> Iterator[None]:
        """What can't be read is named on the page, and takes nothing else with it."""
        try:
            yield
        except InputError as error:
            self._note(str(error).removeprefix(f"{self.folder.path}/"))

    def _note(self, gap: str) -> None:
        if gap not in self.missing:
            self.missing.append(gap)

    def _read(self, stage: Stage) -> StageRecord:
        record, folder = StageRecord(), self.folder.stage(stage)
        with self.noting_gaps():
            record.config = folder.config()
        with self.noting_gaps():
            record.timing = folder.timing()
        with self.noting_gaps():
            record.best = best[0] if (best := folder.best()) else None
        with self.noting_gaps():
            if (path := folder.trainer_arguments).is_file():
                record.arguments = validate(
                    TrainerArguments, parse_json(read_text(path), str(path)), str(path)
                )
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
                self._note(f"{stage} has transcripts of only {len(record.episodes)} of {episodes} episodes.")
        if record.result and len(record.steps) < record.result.steps:
            self._note(f"{stage} has metrics for only {len(record.steps)} of {record.result.steps} steps.")
        return record
