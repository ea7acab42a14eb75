"""What a stage was started with, and which of it binds a later command."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator

from dispatchlab.config import Curriculum, Phase, Profile
from dispatchlab.envs import Prompt
from dispatchlab.files import Record
from dispatchlab.stage import BASE, WARM_START, Stage

FREE_PROFILE_KEYS = frozenset(
    {"backend", "load_in_4bit", "precision", "sampler", "update", "vllm_memory", "gradient_checkpointing"}
    | {"name", "micro_batch", "rollout_batch", "val_batch", "tree_tokens", "save_steps"}
)
"""They change how a run is computed, and not what it learns."""
_FREE_STAGE_KEYS = (
    "val_steps",
    "trainer.report_to",
    "trainer.run_name",
    *(f"rewards.communication.judge.{key}" for key in ("base_url", "retries", "timeout")),
)
_WARM_START_KEYS = {"warmstart_batch", "warmstart_step_factor", "warmstart_rate_factor"}
_PHASE_KEYS = {"tasks_per_step", "step_factor", "rate_factor"}
_TRAINING_KEYS = {"lora_rank", "lora"}


def _read_stage(value: Any) -> Stage:
    if stage := Stage.named(str(value)):
        return stage
    raise ValueError(f"{value!r} is no stage")


def prompt_of(curriculum: Curriculum, profile: Profile) -> Prompt:
    return Prompt(style=profile.prompt, system=curriculum.system_prompt, thinking=profile.thinking)


class TaskFile(Record):
    source: str
    sha256: str
    """Of the tasks and not of the file, which may be moved or saved again."""
    notices: tuple[str, ...] = ()
    """Their terms of use."""


class StageConfig(Record):
    """All that a stage was started with."""

    format_version: Literal[1] = 1
    stage: Annotated[Stage, PlainValidator(_read_stage), PlainSerializer(str)]
    curriculum: Curriculum
    profile: Profile
    model_digest: str | None = None
    """Of a model in a folder, by which it is known again after a move."""
    tasks: TaskFile | None = None
    eval_tasks: TaskFile | None = None
    transcripts: TaskFile | None = None
    """The warm start's, where its teacher is a file."""
    parent: str = BASE.name
    """What it starts from: a stage's name, or an adapter's digest."""
    init_from: str | None = None
    """The `--init-from` that chose the parent, if it isn't simply the stage before."""

    @property
    def phase(self) -> Phase:
        return self.curriculum.phases[self.stage]

    @property
    def prompt(self) -> Prompt:
        return prompt_of(self.curriculum, self.profile)

    @property
    def trainer(self) -> dict[str, Any]:
        """The user's arguments for this stage's trainer."""
        if self.stage.is_phase:
            return self.curriculum.trainer | self.phase.trainer
        # Whoever turns a reporter off means it for the whole run.
        shared = {key: value for key, value in self.curriculum.trainer.items() if key == "report_to"}
        return shared | self.curriculum.warmstart.trainer

    @property
    def lora(self) -> dict[str, Any]:
        rank = self.profile.lora_rank
        return {"r": rank, "lora_alpha": 2 * rank, "target_modules": "all-linear"} | self.curriculum.lora

    @property
    def steps(self) -> int:
        if self.stage == BASE:
            return 0
        if self.stage == WARM_START:
            return round(self.curriculum.warmstart.steps * self.profile.warmstart_step_factor)
        return self.round_up(max(1, round(self.phase.steps * self.profile.step_factor)))

    @property
    def iterations(self) -> int:
        """The steps that train on each sampled batch."""
        count = self.trainer.get("num_iterations")
        return count if isinstance(count, int) and count > 0 else 1

    def round_up(self, steps: int) -> int:
        """To the end of a batch's iterations. A checkpoint holds no batch, so none may fall among them."""
        return steps + -steps % self.iterations

    @property
    def learning_rate(self) -> float:
        if self.stage == WARM_START:
            return self.curriculum.warmstart.learning_rate * self.profile.warmstart_rate_factor
        return self.phase.learning_rate * self.profile.rate_factor

    def changes_since(self, stored: "StageConfig") -> list[str]:
        """The settings that forbid going on with the stored stage, by their names on the command line."""
        old, new = stored._binding(), self._binding()
        if self._has_model_of(stored):
            old["model"] = new["model"]
        return [
            f"{key} was {old.get(key)}, now {new.get(key)}"
            for key in old | new
            if old.get(key) != new.get(key)
        ]

    def _has_model_of(self, stored: "StageConfig") -> bool:
        """In another place. A stage with no digest has only the folder's name to go by."""
        if stored.model_digest:
            return stored.model_digest == self.model_digest
        old, new = Path(stored.profile.model), Path(self.profile.model)
        return old.is_absolute() and not old.exists() and new.is_absolute() and old.name == new.name

    def _binding(self) -> dict[str, Any]:
        unused = {BASE: _WARM_START_KEYS | _PHASE_KEYS | _TRAINING_KEYS, WARM_START: _PHASE_KEYS}
        others = {each.name for each in (WARM_START, *self.curriculum.phases) if each != self.stage}
        ignored = {"trainer", *FREE_PROFILE_KEYS, *unused.get(self.stage, _WARM_START_KEYS), *others}
        settings = self.profile.model_dump(mode="json", exclude=ignored)
        settings |= self.curriculum.model_dump(mode="json", exclude=ignored)
        if own := settings.get(self.stage.name):
            own["trainer"] = self.trainer
            self._forget_places(own)
        if self.stage.is_phase and self.phase.imitation:
            settings["warmstart.teacher"] = self.curriculum.warmstart.teacher
        for flag, file in (("--tasks", self.tasks), ("--eval-tasks", self.eval_tasks)):
            settings[flag] = _digest(file)
        free = {f"{self.stage}.{key}" for key in _FREE_STAGE_KEYS}
        flat = flatten(settings | {"its starting point": self.parent})
        return {key: value for key, value in flat if key not in free}

    def _forget_places(self, settings: dict[str, Any]) -> None:
        """A user's files may move with the run. And a reward that failed must be free to be mended."""
        if self.stage.is_phase:
            for name, reward in self.phase.rewards.own.items():
                settings["rewards"][name]["function"] = PurePath(reward.function).name
        elif self.curriculum.warmstart.teacher_file:
            settings["teacher"] = _digest(self.transcripts)


def _digest(file: TaskFile | None) -> str | None:
    return f"a set with digest {file.sha256[:12]}" if file else None


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
