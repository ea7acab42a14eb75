"""The keys of a curriculum and of a profile."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from dispatchlab.envs import Environment, get_environment
from dispatchlab.envs.base import PromptStyle
from dispatchlab.errors import unknown
from dispatchlab.files import Record
from dispatchlab.rewards import Rewards
from dispatchlab.stage import WARM_START, Stage

Precision = Literal["auto", "fp32", "bf16", "fp16"]
LibrarySettings = dict[str, JsonValue]
"""Keys for TRL or PEFT. Training checks them against the library, which reading a config doesn't need."""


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


def by_label(sources: tuple[Source, ...]) -> dict[str, Source]:
    """Each distinct source under the name of its scores. Its rules are named where only they set it apart."""
    distinct = {(each.label, json.dumps(each.rules, sort_keys=True)): each for each in sources}
    uses = Counter(label for label, _ in distinct)
    return {
        f"{label} {rules}" if each.rules and uses[label] > 1 else label: each
        for (label, rules), each in distinct.items()
    }


def by_held_out_label(sources: tuple[Source, ...]) -> dict[str, Source]:
    """A file's tasks have no tier, but each mode and each set of rules plays them in its own way."""
    untiered = (
        each.model_copy(update={"tier": None, "mode": each.environment.resolve_mode(each.mode)})
        for each in sources
    )
    (_, first), *others = by_label(tuple(untiered)).items()
    return {"held out": first} | {f"held out, {label}": source for label, source in others}


def _check_policy(key: str, name: str, sources: tuple[Source, ...], hint: str = "") -> None:
    for source in sources:
        if name not in (known := source.environment.policies):
            raise ValueError(f"{key}: {unknown(f'{source.env} policy', name, known)}{hint}")


class WarmStart(Record):
    tasks: tuple[Source, ...] = ()
    steps: int = Field(ge=0, le=10**6)
    learning_rate: PositiveFloat
    teacher: str | None = Field(default=None, min_length=1)
    """A policy's name, or a `.jsonl` file of transcripts. By default, each environment's own choice."""
    replies: PositiveInt | None = None
    """Only this many of each episode are learned, from its start."""
    trainer: LibrarySettings = Field(default_factory=dict)

    @property
    def teacher_file(self) -> str | None:
        return self.teacher if self.teacher and self.teacher.lower().endswith((".jsonl", ".json")) else None

    @model_validator(mode="after")
    def _has_something_to_imitate(self) -> Self:
        if self.teacher_file:
            return self
        if not self.tasks and self.steps:
            raise ValueError("needs `tasks`, or a file of transcripts as its `teacher`")
        if self.teacher is not None:
            _check_policy("teacher", self.teacher, self.tasks, " (the name of a file must end in .jsonl)")
        return self


class Phase(Record):
    tasks: tuple[Source, ...] = Field(min_length=1)
    rewards: Rewards
    steps: int = Field(ge=1, le=10**6)
    learning_rate: PositiveFloat
    credit: Literal["episode", "reply"] = "episode"
    """What a group compares: whole episodes of one task, or replies to one state."""
    critic: str = "idle"
    """With `credit: reply`, the policy that plays on from each reply."""
    states: int = Field(default=4, ge=1, le=1024)
    """With `credit: reply`, the groups that each of a step's tasks must give."""
    last_replies: PositiveInt | None = None
    """With `credit: reply`, the critic begins each episode too, and leaves the model its last so many."""
    group_size: int = Field(default=4, ge=2, le=1024)
    temperature: float = 1.0
    beta: float = Field(default=0.0, ge=0)
    imitation: float = Field(default=0.0, ge=0)
    """The advantage of one more row in each group, which the warm start's teacher writes."""
    imitate_choices: bool = True
    """False, with `credit: reply`, leaves out the tokens that the teacher chooses at random."""
    max_tied_steps: PositiveInt = 20
    """The phase ends after this many steps in a row in which every group's rewards were equal."""
    val_steps: PositiveInt | None = None
    trainer: LibrarySettings = Field(default_factory=dict)
    """These go on top of the curriculum's."""

    @property
    def groups_a_task(self) -> int:
        return self.states if self.credit == "reply" else 1

    @model_validator(mode="after")
    def _critic_exists(self) -> Self:
        if self.credit == "reply" or self.critic != "idle":
            _check_policy("critic", self.critic, self.tasks)
        return self

    @model_validator(mode="after")
    def _choices_can_be_left_out(self) -> Self:
        if self.imitation and not self.imitate_choices and self.credit != "reply":
            raise ValueError("imitate_choices: false needs `credit: reply`; or set imitation=0 first")
        return self

    @model_validator(mode="after")
    def _a_critic_can_begin(self) -> Self:
        if self.last_replies and self.credit != "reply":
            raise ValueError(
                "last_replies: needs `credit: reply`; set credit=reply or last_replies=null first"
            )
        return self

    @field_validator("temperature")
    @classmethod
    def _explores(cls, temperature: float) -> float:
        if temperature <= 0:
            raise ValueError(
                "must be above 0, or all rollouts of a group are the same and nothing is learned"
            )
        return temperature


class Curriculum(Record):
    """Its phases are the keys `phase1`, `phase2` and so on. A list of `phases` is read as those."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Phase] = Field(init=False)

    format_version: Literal[1] = 1
    name: str = Field(pattern=r"^[\w .-]+$")
    val: tuple[Source, ...] = Field(min_length=1)
    warmstart: WarmStart
    seed: int = Field(default=0, ge=0, lt=2**32)
    max_reply_tokens: PositiveInt | None = None
    max_episode_tokens: PositiveInt | None = None
    """Left out, the two limits follow the length of the teacher's transcripts."""
    system_prompt: str | None = Field(default=None, min_length=1)
    trainer: LibrarySettings = Field(default_factory=dict)
    lora: LibrarySettings = Field(default_factory=dict)

    @property
    def phases(self) -> dict[Stage, Phase]:
        stages = map(Stage.phase, range(1, len(self.__pydantic_extra__) + 1))
        return {stage: self.__pydantic_extra__[stage.name] for stage in stages}

    @property
    def own_rewards(self) -> Rewards:
        """The user's own rewards, from all phases."""
        own = {name: each for phase in self.phases.values() for name, each in phase.rewards.own.items()}
        return Rewards.model_validate(own)

    def own_rewards_for(self, env: str, mode: str) -> Rewards:
        """Those that some phase pays in this environment and mode. Any other may fail on its transcripts."""
        own: dict[str, Any] = {}
        for phase in self.phases.values():
            if (env, mode) in ((each.env, each.environment.resolve_mode(each.mode)) for each in phase.tasks):
                own |= phase.rewards.own
        return Rewards.model_validate(own)

    def sources(self, stage: Stage) -> tuple[Source, ...]:
        return self.warmstart.tasks if stage == WARM_START else self.phases[stage].tasks

    @property
    def training_sources(self) -> list[Source]:
        return [source for stage in (WARM_START, *self.phases) for source in self.sources(stage)]

    @classmethod
    def _check_extra_key(cls, key: str, value: Any) -> None:
        if not _names_a_phase(key):
            raise ValueError(unknown("key", key, [*cls.model_fields, "phases", "phase1"]))

    @model_validator(mode="before")
    @classmethod
    def _number_the_phases(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or "phases" not in data:
            return data
        if numbered := [key for key in data if _names_a_phase(str(key))]:
            raise ValueError(f"has both `phases` and `{numbered[0]}`; give the phases in one way")
        if not isinstance(data["phases"], list | tuple):
            raise ValueError("phases: must be a list")
        rest = {key: value for key, value in data.items() if key != "phases"}
        return rest | {Stage.phase(number).name: each for number, each in enumerate(data["phases"], start=1)}

    @model_validator(mode="after")
    def _phases_fit_together(self) -> Self:
        for stage in map(Stage.phase, range(1, max(len(self.__pydantic_extra__), 1) + 1)):
            if stage.name not in self.__pydantic_extra__:
                raise ValueError(f"{stage} is missing; number the phases from 1, or list them as `phases`")
        functions: dict[str, str] = {}
        for stage, phase in self.phases.items():
            for name, reward in phase.rewards.own.items():
                if functions.setdefault(name, reward.function) != reward.function:
                    raise ValueError(
                        f"{stage}.rewards.{name}: an earlier phase gives this name to {functions[name]}, "
                        "and the two would share one curve; rename one"
                    )
        return self

    @model_validator(mode="after")
    def _imitation_has_a_teacher(self) -> Self:
        for stage, phase in self.phases.items():
            if phase.imitation and self.warmstart.teacher_file:
                raise ValueError(
                    f"{stage}.imitation: needs a policy as warmstart.teacher, since a file can't answer "
                    "the phase's tasks; set imitation=0 first, and use beta against drift"
                )
            if phase.imitation and self.warmstart.teacher:
                _check_policy(f"{stage}.imitation: warmstart.teacher", self.warmstart.teacher, phase.tasks)
        return self


def _names_a_phase(key: str) -> bool:
    stage = Stage.named(key)
    return stage is not None and stage.is_phase


class Profile(Record):
    format_version: Literal[1] = 1
    name: str | None = None
    model: str = Field(min_length=1)
    prompt: PromptStyle = "terse"
    thinking: bool = False
    """The model may think before each reply, and the token budgets and rewards allow for that."""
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
    """Score only this many of each environment's `val` sources, not counting those with other `rules`."""
    sampler: Literal["tree", "fixed", "compiled", "flat", "vllm"] = "tree"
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
