"""Run folders: what each stage stores, and how far it has come."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal
from zipfile import is_zipfile

from filelock import FileLock, Timeout
from pydantic import Field

from dispatchlab.config import PHASES, Curriculum, Profile
from dispatchlab.errors import InputError
from dispatchlab.files import Model, Record, parse_json, read_text, validate, write_text

FORMAT_VERSION = 1
BASE, WARM_START = "base", "warmstart"
STAGES = (BASE, WARM_START, *PHASES)
"""`base` trains nothing. It holds the score that the others are compared with."""
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")

_WHOLE = "complete.json"
_CHECKPOINTS_KEPT = 2
_FREE_TO_CHANGE = {"name", "precision", "micro_batch", "val_batch", "gradient_checkpointing", "save_steps"}
_FREE_TO_CHANGE |= {
    "backend",
    "load_in_4bit",
    "sampler",
    "update",
    "tree_tokens",
    "rollout_batch",
    "vllm_memory",
}
_WARM_START_KEYS = {"warmstart_batch", "warmstart_step_factor", "warmstart_rate_factor"}
_PHASE_KEYS = {"tasks_per_step", "step_factor", "rate_factor"}
_TRAINING_KEYS = {"lora_rank"}


class TaskFile(Record):
    source: str
    sha256: str
    """Of the tasks and not of the file, which may be moved or saved again."""
    notices: tuple[str, ...] = ()
    """Their terms of use."""


class StageConfig(Record):
    """All that a stage was started with."""

    format_version: Literal[1] = 1
    stage: str
    curriculum: Curriculum
    profile: Profile
    tasks: TaskFile | None = None
    eval_tasks: TaskFile | None = None
    parent: str = BASE
    """What it starts from: a stage's name, or an adapter's digest."""
    init_from: str | None = None
    """The `--init-from` that chose the parent, if it isn't simply the stage before."""

    @property
    def steps(self) -> int:
        if self.stage == BASE:
            return 0
        if self.stage == WARM_START:
            return round(self.curriculum.warmstart.steps * self.profile.warmstart_step_factor)
        return max(1, round(self.curriculum.phase(self.stage).steps * self.profile.step_factor))

    @property
    def learning_rate(self) -> float:
        if self.stage == WARM_START:
            return self.curriculum.warmstart.learning_rate * self.profile.warmstart_rate_factor
        return self.curriculum.phase(self.stage).learning_rate * self.profile.rate_factor

    def changes_since(self, stored: "StageConfig") -> list[str]:
        """The settings that forbid going on with the stored stage, by their names on the command line."""
        old, new = stored._binding(), self._binding()
        return [
            f"{key} was {old.get(key)}, now {new.get(key)}"
            for key in old | new
            if old.get(key) != new.get(key)
        ]

    def _binding(self) -> dict[str, Any]:
        unused = {BASE: _WARM_START_KEYS | _PHASE_KEYS | _TRAINING_KEYS, WARM_START: _PHASE_KEYS}
        ignored = _FREE_TO_CHANGE | unused.get(self.stage, _WARM_START_KEYS) | ({*STAGES} - {self.stage})
        settings = self.profile.model_dump(mode="json", exclude=ignored)
        settings |= self.curriculum.model_dump(mode="json", exclude=ignored)
        for flag, file in (("--tasks", self.tasks), ("--eval-tasks", self.eval_tasks)):
            settings[flag] = file and f"a set with digest {file.sha256[:12]}"
        return dict(_flatten(settings | {"its starting point": self.parent}))


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class ValScore(Record):
    score: float
    ci95: tuple[float, float]
    episodes: int
    rewards: dict[str, float]
    baselines: dict[str, float] = Field(default_factory=dict)
    """The scripted policies' scores on the same tasks. The stage `base` has them."""


class StageResult(Record):
    """Written last, so a stage that has one is whole."""

    format_version: Literal[1] = 1
    steps: int
    val: dict[str, ValScore]
    ended_early: str | None = None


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
        _move_aside(self.path.parent, [self.path / "result.json", self.adapter, self.transcripts])
        write_text(self.path / "config.json", config.model_dump_json(indent=2) + "\n")

    def finish(self, result: StageResult) -> None:
        write_text(self.path / "result.json", result.model_dump_json(indent=2) + "\n")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def stage(self, name: str) -> StageFolder:
        return StageFolder(self.path / name)

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    def val_tasks(self, env: str) -> Path:
        return self.path / BASE / f"{env}-tasks.jsonl"

    def results(self) -> dict[str, StageResult]:
        return {name: result for name in STAGES if (result := self.stage(name).result())}

    def stamp(self) -> dict[Path, int]:
        """Differs once any stage has begun, saved or finished."""
        return {path: path.stat().st_mtime_ns for name in STAGES if (path := self.stage(name).path).exists()}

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

    def move_aside(self, stages: list[str]) -> None:
        # The last stage goes first, so that a kill never leaves one without the stage it grew from.
        _move_aside(self.path, [self.stage(name).path for name in reversed(stages)])


def copy_adapter(source: Path, target: Path) -> None:
    draft = target.with_name(f".{target.name}.partial")
    draft.mkdir(exist_ok=True)
    for name in ADAPTER_FILES:
        shutil.copyfile(source / name, draft / name)
    draft.rename(target)


def check_checkpoint(folder: Path) -> None:
    advice = "remove the folder to go on from the checkpoint before it"
    state = folder / "trainer_state.json"
    parse_json(read_text(state), f"{state} ({advice})")
    for name in ("optimizer.pt", "scheduler.pt"):
        if not is_zipfile(folder / name):
            raise InputError(f"{folder / name}: is missing or damaged; {advice}")


def find_weights(name: str, before: str | None = None) -> str:
    """The newest adapter if `name` is a run or stage folder, and otherwise `name` itself."""
    among = STAGES[: STAGES.index(before)] if before else STAGES
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    stages = [StageFolder(path), *(RunFolder(path).stage(stage) for stage in reversed(among))]
    for stage in stages:
        if (stage.adapter / ADAPTER_FILES[1]).is_file():
            return str(stage.adapter)
    if any((stage.path / "config.json").is_file() for stage in stages if stage.path.name in STAGES):
        which = f"no stage before {before}" if before else "no stage"
        raise InputError(f"{name}: {which} has finished training yet, so there is no adapter")
    return str(path) if path.exists() else name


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
