"""Curricula (what to learn) and profiles (what to learn on), checked before any model loads."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from dispatchlab.envs import Environment, get_environment
from dispatchlab.errors import InputError, unknown
from dispatchlab.files import Model, Record, parse_yaml, parse_yaml_mapping, read_text, validate
from dispatchlab.rewards import Rewards

PHASES = ("phase1", "phase2", "phase3", "phase4")
Precision = Literal["auto", "fp32", "bf16", "fp16"]


class Source(Record):
    """One ingredient of a task mix."""

    env: str
    tier: str | None = Field(default=None, coerce_numbers_to_str=True)
    """May be left out where the tasks come from `--tasks`."""
    mode: str | None = None
    share: int = Field(default=1, ge=1, le=1000)
    rules: dict[str, Any] = Field(default_factory=dict)

    @property
    def environment(self) -> Environment[Any]:
        return get_environment(self.env).with_rules(self.rules)

    @property
    def label(self) -> str:
        return " ".join(part for part in (self.env, self.tier, self.mode) if part)

    @model_validator(mode="after")
    def _exists(self) -> Self:
        environment = self.environment
        environment.resolve_mode(self.mode)
        if self.tier is not None:
            environment.resolve_tier(self.tier)
        return self


class WarmStart(Record):
    tasks: tuple[Source, ...] = Field(min_length=1)
    steps: int = Field(ge=0, le=10**6)
    learning_rate: PositiveFloat


class Phase(Record):
    tasks: tuple[Source, ...] = Field(min_length=1)
    rewards: Rewards
    steps: int = Field(ge=1, le=10**6)
    learning_rate: PositiveFloat
    group_size: int = Field(default=4, ge=2, le=1024)
    temperature: float = 1.0
    beta: float = Field(default=0.0, ge=0)
    max_tied_steps: PositiveInt = 20
    """The phase ends after this many steps in a row in which every group's rewards were equal."""

    @field_validator("temperature")
    @classmethod
    def _explores(cls, temperature: float) -> float:
        if temperature <= 0:
            raise ValueError(
                "must be above 0, or all rollouts of a group are the same and nothing is learned"
            )
        return temperature


class Curriculum(Record):
    format_version: Literal[1] = 1
    name: str = Field(pattern=r"^[\w .-]+$")
    val: tuple[Source, ...] = Field(min_length=1)
    warmstart: WarmStart
    phase1: Phase
    phase2: Phase
    phase3: Phase
    phase4: Phase
    seed: int = Field(default=0, ge=0, lt=2**32)
    max_reply_tokens: PositiveInt | None = None
    max_episode_tokens: PositiveInt | None = None
    """Left out, the two limits follow the length of the teacher's transcripts."""

    def phase(self, stage: str) -> Phase:
        phase: Phase = getattr(self, stage)
        return phase


class Profile(Record):
    format_version: Literal[1] = 1
    model: str = Field(min_length=1)
    backend: Literal["transformers", "unsloth"] = "transformers"
    load_in_4bit: bool = False
    precision: Precision = "auto"
    lora_rank: PositiveInt = 16
    tasks_per_step: PositiveInt = 1
    warmstart_batch: PositiveInt = 1
    rate_factor: PositiveFloat = 1.0
    warmstart_rate_factor: PositiveFloat = 1.0
    step_factor: float = Field(default=1.0, gt=0, le=1000)
    warmstart_step_factor: float = Field(default=1.0, ge=0, le=1000)
    val_tasks: PositiveInt = 100
    val_sources: PositiveInt | None = None
    """Score only this many of each environment's `val` sources."""
    sampler: Literal["tree", "flat", "vllm"] = "tree"
    update: Literal["tree", "flat"] = "tree"
    vllm_memory: float = Field(default=0.3, gt=0, lt=1)
    """The share of each GPU that vLLM takes."""
    tree_tokens: PositiveInt = 2048
    """The most tokens whose activations the tree update holds at once, if every rollout fits in them."""
    micro_batch: PositiveInt = 1
    """The most rows in one forward pass of the warm start or the flat update."""
    rollout_batch: PositiveInt | None = None
    """The most training episodes that a process plays side by side."""
    val_batch: PositiveInt = 16
    gradient_checkpointing: bool = False
    save_steps: PositiveInt = 10


def shipped(kind: str) -> list[str]:
    folder = files("dispatchlab.configs") / kind
    return sorted(
        entry.name.removesuffix(".yaml") for entry in folder.iterdir() if entry.name.endswith(".yaml")
    )


def load_curriculum(name_or_file: str, overrides: Sequence[str] = ()) -> Curriculum:
    data = _read("curricula", "curriculum", name_or_file)
    data.setdefault("name", Path(name_or_file).stem)
    return _override(Curriculum, data, name_or_file, overrides)


def load_profile(name_or_file: str, overrides: Sequence[str] = ()) -> Profile:
    return _override(Profile, _read("profiles", "profile", name_or_file), name_or_file, overrides)


def _read(folder: str, kind: str, name_or_file: str) -> dict[str, Any]:
    if name_or_file in shipped(folder):
        text = (files("dispatchlab.configs") / folder / f"{name_or_file}.yaml").read_text(encoding="utf-8")
    elif Path(name_or_file).suffix or Path(name_or_file).exists():
        text = read_text(Path(name_or_file))
    else:
        raise InputError(unknown(kind, name_or_file, shipped(folder)))
    return parse_yaml_mapping(text, name_or_file, f"a {kind}")


def _override(model: type[Model], data: dict[str, Any], place: str, overrides: Sequence[str]) -> Model:
    """Validate the file, then apply those of the `KEY=VALUE` overrides that belong to this kind of file."""
    config = validate(model, data, place)
    for override in overrides:
        paths, value = _parse_override(override)
        for path in paths:
            if path[0] in model.model_fields:
                data = json.loads(config.model_dump_json())
                _assign(data, path, value, override)
                config = validate(model, data, f"--set {override}")
    return config


def _parse_override(override: str) -> tuple[list[list[str]], Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: expected KEY=VALUE")
    path, value = key.strip().split("."), parse_yaml(text, f"--set {override}")
    if path[0] in Phase.model_fields:
        return [[phase, *path] for phase in PHASES], value
    known = [*Curriculum.model_fields, *Profile.model_fields, *Phase.model_fields]
    if path[0] not in known:
        raise InputError(f"--set {override}: {unknown('key', path[0], dict.fromkeys(known))}")
    return [path], value


def _assign(data: dict[str, Any], path: list[str], value: Any, override: str) -> None:
    for key in path[:-1]:
        if data.get(key) is None:
            data[key] = {}
        data = data[key]
        if not isinstance(data, dict):
            raise InputError(f"--set {override}: {key} has no keys; set it as a whole")
    data[path[-1]] = value
