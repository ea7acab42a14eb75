"""Run folders: what each stage stores, and how far it has come."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal
from zipfile import is_zipfile

from filelock import FileLock, Timeout
from pydantic import Field

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.errors import InputError
from dispatchlab.files import Model, Record, parse_json, read_text, validate, write_text
from dispatchlab.stage import BASE, Stage
from dispatchlab.stage_config import StageConfig

FORMAT_VERSION = 1
BEST = "best"
"""After a run's or a stage's folder, this stands for its best checkpoint."""

_WHOLE = "complete.json"
_TIMING = "timing.json"
_CHECKPOINTS_KEPT = 2


class ValScore(Record):
    score: float
    ci95: tuple[float, float]
    episodes: int
    rewards: dict[str, float]
    baselines: dict[str, float] = Field(default_factory=dict)
    """The scripted policies' scores on the same tasks. The stage `base` has them."""
    cut_off: int = 0
    """The episodes that ran into a token limit."""


class StageResult(Record):
    """Written last, so a stage that has one is whole."""

    format_version: Literal[1] = 1
    steps: int
    val: dict[str, ValScore]
    ended_early: str | None = None


class BestCheckpoint(Record):
    """The highest of the val scores that were taken during a phase, on the tasks that it trains on."""

    format_version: Literal[1] = 1
    step: int
    score: float
    reward: float
    """The phase's weighted total, which decides between equal scores."""
    val: dict[str, ValScore]


class Timing(Record):
    """What a stage ran on, and how long its val took. Each step's time is in its metrics."""

    format_version: Literal[1] = 1
    val_seconds: float
    hardware: str
    precision: str
    versions: dict[str, str]


@dataclass(frozen=True)
class StageFolder:
    path: Path

    @property
    def adapter(self) -> Path:
        return self.path / "adapter"

    @property
    def start(self) -> Path:
        """A copy of the adapter that `--init-from` named, so that the run depends on nothing outside it."""
        return self.path / "start_adapter"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def trainer_arguments(self) -> Path:
        return self.path / "trainer_arguments.json"

    @property
    def transcripts(self) -> Path:
        return self.path / "transcripts.jsonl"

    def config(self) -> StageConfig | None:
        config = _read_stored(StageConfig, self.path / "config.json")
        # A name with a dot in front is a draft, left by a kill during the stage's first write.
        if config is None and (self.path.is_file() or any(self.path.glob("[!.]*"))):
            raise InputError(
                f"{self.path}: has no config.json, so it is no stage of a run; choose another folder"
            )
        return config

    def timing(self) -> Timing | None:
        """A stage that is unfinished has none, nor has one that the first release trained."""
        return _read_stored(Timing, self.path / _TIMING)

    def stored_result(self) -> StageResult | None:
        return _read_stored(StageResult, self.path / "result.json")

    def result(self) -> StageResult | None:
        """The stored result, if the adapter that it belongs to is there too."""
        result = self.stored_result()
        if result and result.steps:
            for name in ADAPTER_FILES:
                if not (self.adapter / name).is_file():
                    raise InputError(f"{self.adapter / name}: missing from a finished stage; use --restart")
        return result

    def last_checkpoint(self) -> tuple[int, Path] | None:
        """The step and folder of the newest checkpoint that was written to its end."""
        return max(self._checkpoints(whole=True), default=None)

    def mark_whole(self, step: int) -> None:
        """Only then do older checkpoints go. The trainer's own rotation would count half-written ones."""
        write_text(self.path / f"checkpoint-{step}" / _WHOLE, json.dumps({"format_version": FORMAT_VERSION}))
        for _, folder in self._checkpoints(whole=True)[:-_CHECKPOINTS_KEPT]:
            (folder / _WHOLE).unlink()
        self.drop_partial_checkpoints()

    def drop_partial_checkpoints(self) -> None:
        for _, folder in self._checkpoints(whole=False):
            shutil.rmtree(folder)

    def best(self) -> tuple[BestCheckpoint, Path] | None:
        """The best checkpoint's scores and its adapter, where the phase has `val_steps`."""
        records = ((_read_stored(BestCheckpoint, each / "val.json"), each) for each in self._best_folders())
        found = [(record, folder) for record, folder in records if record]
        return max(found, key=lambda each: (each[0].score, each[0].reward), default=None)

    def keep_best(self, record: BestCheckpoint, save_adapter: Callable[[Path], None]) -> None:
        """Keep these weights if none so far were better. The old ones go only once the new are whole."""
        if (best := self.best()) and (best[0].score, best[0].reward) >= (record.score, record.reward):
            return
        folder = self.path / f"{BEST}-{record.step}"
        (folder / "val.json").unlink(missing_ok=True)
        save_adapter(folder)
        write_text(folder / "val.json", record.model_dump_json(indent=2) + "\n")
        for other in set(self._best_folders()) - {folder}:
            shutil.rmtree(other)

    def _best_folders(self) -> list[Path]:
        return [each for each in self.path.glob(f"{BEST}-*/") if each.name[len(BEST) + 1 :].isdecimal()]

    def _checkpoints(self, whole: bool) -> list[tuple[int, Path]]:
        steps = {
            folder.name.removeprefix("checkpoint-"): folder for folder in self.path.glob("checkpoint-*/")
        }
        return sorted(
            (int(step), folder)
            for step, folder in steps.items()
            if step.isdecimal() and (folder / _WHOLE).is_file() == whole
        )

    def begin(self, config: StageConfig) -> None:
        """Start or reopen the stage. What a shorter run of it had finished is moved aside."""
        self.drop_partial_checkpoints()
        finished = [self.path / "result.json", self.path / _TIMING, self.adapter, self.transcripts]
        _move_aside(self.path.parent, finished)
        write_text(self.path / "config.json", config.model_dump_json(indent=2) + "\n")

    def finish(self, result: StageResult, timing: Timing) -> None:
        write_text(self.path / _TIMING, timing.model_dump_json(indent=2) + "\n")
        write_text(self.path / "result.json", result.model_dump_json(indent=2) + "\n")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def stage(self, stage: Stage) -> StageFolder:
        return StageFolder(self.path / stage.name)

    def stages(self) -> list[Stage]:
        """Those that have a folder, in order."""
        return sorted(filter(None, (Stage.named(each.name) for each in self.path.glob("*"))))

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    def val_tasks(self, env: str) -> Path:
        return self.stage(BASE).path / f"{env}-tasks.jsonl"

    def results(self) -> dict[str, StageResult]:
        return {stage.name: result for stage in self.stages() if (result := self.stage(stage).result())}

    def stamp(self) -> dict[Path, int]:
        """Differs once any stage has begun, saved or finished."""
        return {path: path.stat().st_mtime_ns for path in (self.stage(each).path for each in self.stages())}

    @contextmanager
    def locked(self, stamp: Mapping[Path, int]) -> Iterator[None]:
        """Keep other runs out, given the `stamp` from when the folder was read. A kill frees the lock."""
        advice = "Let it end and repeat this command, or choose another --output-dir."
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.lock, blocking=False).acquire()
        except Timeout:
            raise InputError(f"{self.path}: another run is training in this folder. {advice}") from None
        with held:
            if self.stamp() != stamp:
                raise InputError(f"{self.path}: another run has just changed this folder. {advice}")
            yield

    def move_aside(self, stages: list[Stage]) -> None:
        # The last stage goes first, so that a kill never leaves one without the stage it grew from.
        _move_aside(self.path, [self.stage(each).path for each in reversed(stages)])


def check_checkpoint(folder: Path) -> None:
    advice = "remove the folder to go on from the checkpoint before it"
    state = folder / "trainer_state.json"
    parse_json(read_text(state), f"{state} ({advice})")
    for name in ("optimizer.pt", "scheduler.pt"):
        if not is_zipfile(folder / name):
            raise InputError(f"{folder / name}: is missing or damaged; {advice}")


def stage_config_in(path: Path) -> StageConfig | None:
    """`None` unless `path` is the folder of a stage that trains. A model's folder has a config.json too."""
    is_stage = Stage.named(path.name) not in (None, BASE) and (path / "config.json").is_file()
    return StageFolder(path).config() if is_stage else None


def find_weights(name: str, before: Stage | None = None) -> str:
    """The newest adapter if `name` is a run or stage folder, and otherwise `name` itself.

    `FOLDER/best` is the best checkpoint of the newest phase there that has kept one.
    """
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if path.name == BEST and not path.exists() and (stages := _begun_stages(path.parent, before)):
        if best := next(filter(None, (each.best() for each in stages)), None):
            return str(best[1])
        raise InputError(f"{name}: no phase has kept a best checkpoint; train with --set val_steps=N")
    for stage in _newest_first(path, before):
        if (stage.adapter / ADAPTER_FILES[1]).is_file():
            return str(stage.adapter)
    if _begun_stages(path, before):
        which = f"no stage before {before}" if before else "no stage"
        raise InputError(f"{name}: {which} has finished training yet, so there is no adapter")
    return str(path) if path.exists() else name


def _newest_first(path: Path, before: Stage | None) -> list[StageFolder]:
    """`path` as a stage's folder, and then as a run's."""
    run = RunFolder(path)
    earlier = [stage for stage in run.stages() if before is None or stage < before]
    return [StageFolder(path), *map(run.stage, reversed(earlier))]


def _begun_stages(path: Path, before: Stage | None) -> list[StageFolder]:
    """A model's folder has a config.json too, and may well be named `base`."""
    stages = (each for each in _newest_first(path, before) if Stage.named(each.path.name))
    configs = ((each, each.path / "config.json") for each in stages)
    return [each for each, config in configs if config.is_file() and '"model_type"' not in read_text(config)]


def _read_stored(model: type[Model], path: Path) -> Model | None:
    if not path.is_file():
        return None
    data = parse_json(read_text(path), str(path))
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path}: format_version {version} was written by a newer dispatchlab; upgrade to open it"
        )
    return validate(model, data, str(path))


def _move_aside(run: Path, paths: list[Path]) -> None:
    """Move what exists of `paths` under `previous/`. Nothing is ever deleted."""
    attic = run / "previous" / datetime.now().strftime("%Y%m%d-%H%M%S-%f")
    for path in filter(Path.exists, paths):
        target = attic / path.relative_to(run)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
