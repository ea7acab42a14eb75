"""A run's recipe: its curriculum and its profile. A run that has begun keeps its own when ours change."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dispatchlab.config import (
    Curriculum,
    Profile,
    change_curriculum,
    change_profile,
    load_curriculum,
    load_profile,
    shipped,
)
from dispatchlab.config.loading import RENAMED, stand_in
from dispatchlab.errors import InputError
from dispatchlab.files import validate
from dispatchlab.runs import RunFolder
from dispatchlab.stage import Stage
from dispatchlab.stage_config import FREE_PROFILE_KEYS, StageConfig, flatten
from dispatchlab.train.planning.request import Request

_DIFFERENCES_SHOWN = 3


@dataclass(frozen=True)
class Recipe:
    curriculum: Curriculum
    profile: Profile
    notes: tuple[str, ...] = ()

    @classmethod
    def load(cls, request: Request) -> "Recipe":
        curriculum = load_curriculum(request.curriculum, request.overrides)
        recipe = _settled(curriculum, load_profile(request.profile, request.overrides), request)
        if other := stand_in(request.curriculum, request.overrides):
            note = (
                f"These settings don't fit the curriculum {request.curriculum}, so they go on top of {other}."
            )
            return replace(recipe, notes=(note,))
        return recipe

    @property
    def folder_name(self) -> str:
        return self.curriculum.name + "-" + re.sub(r"[^\w.-]+", "-", Path(self.profile.model).name)

    def as_stored_in(self, run: RunFolder, request: Request) -> "Recipe":
        """Where the command names a shipped file, the run's own version of it, with `--set` on top.

        A user's own file always counts as it stands, since a change there is one that they made.
        """
        redone_from = Stage.named(f"phase{request.phase}") if request.restart else None
        stored = None if request.restart and redone_from is None else _latest_config(run)
        if stored is None:
            return self
        curriculum, profile = self.curriculum, self.profile
        if request.curriculum in shipped("curricula") and stored.curriculum.name == curriculum.name:
            first_phase = stored.curriculum.phases[Stage.phase(1)]
            if (other := RENAMED.get(curriculum.name)) and first_phase.critic == "idle":
                curriculum = load_curriculum(other)  # the phases that suit this run's warm start
            curriculum = change_curriculum(
                _up_to(redone_from, stored.curriculum, curriculum), request.overrides
            )
            if unnamed := _reaches_outside(curriculum) - _reaches_outside(self.curriculum):
                raise InputError(
                    f"{run.path}: was started with {min(unnamed)}, which this command doesn't name. "
                    "A run folder alone never decides what is run: give the same --set again."
                )
        # The first release stored no name for its profile.
        if request.profile in shipped("profiles") and stored.profile.name in (profile.name, None):
            from_command = {key: getattr(profile, key) for key in (*FREE_PROFILE_KEYS, "model")}
            profile = change_profile(stored.profile, request.overrides).model_copy(update=from_command)
        kept = _settled(curriculum, profile, request)
        if not (differences := kept._differences_from(self)):
            return kept
        if len(differences) > _DIFFERENCES_SHOWN:
            differences[_DIFFERENCES_SHOWN:] = [f"and {len(differences) - _DIFFERENCES_SHOWN} more"]
        note = (
            f"This run keeps its own recipe: {'; '.join(differences)}. "
            "--restart without --phase takes the shipped one."
        )
        return Recipe(kept.curriculum, kept.profile, (note,))

    def _differences_from(self, other: "Recipe") -> list[str]:
        ours, theirs = (
            dict(flatten(each.profile.model_dump(mode="json") | each.curriculum.model_dump(mode="json")))
            for each in (self, other)
        )
        return [
            f"{key} is {ours.get(key)!s:.60}, not {theirs.get(key)!s:.60}"
            for key in ours | theirs
            if ours.get(key) != theirs.get(key)
        ]


def _settled(curriculum: Curriculum, profile: Profile, request: Request) -> Recipe:
    changes: dict[str, Any] = {}
    if Path(profile.model).is_dir():  # an adapter names its base model, and must find it from any directory
        changes["model"] = str(Path(profile.model).resolve())
    if "r" in curriculum.lora:
        rank = changes["lora_rank"] = curriculum.lora["r"]
        if type(rank) is not int or rank < 1:
            raise InputError(f"lora.r: must be a whole number above 0, not {rank!r}")
        if rank != profile.lora_rank and any(each.startswith("lora_rank") for each in request.overrides):
            raise InputError(f"lora_rank is {profile.lora_rank}, but lora.r is {rank}; set only lora.r")
    return Recipe(curriculum, profile.model_copy(update=changes))


def _up_to(redone_from: Stage | None, stored: Curriculum, given: Curriculum) -> Curriculum:
    """The stored curriculum, but with the given one's phases where `--restart` redoes them."""
    if redone_from is None:
        return stored
    kept = {stage: phase for stage, phase in stored.phases.items() if stage < redone_from}
    shared = {key: getattr(stored, key) for key in Curriculum.model_fields}
    return validate(
        Curriculum, shared | {stage.name: each for stage, each in (given.phases | kept).items()}, "--restart"
    )


def _latest_config(run: RunFolder) -> StageConfig | None:
    return next(filter(None, (run.stage(each).config() for each in reversed(run.stages()))), None)


def _reaches_outside(curriculum: Curriculum) -> set[str]:
    """The code that it would run, and the servers that it would call."""
    found = {f"the reward {each.function}" for each in curriculum.own_rewards.own.values()}
    for phase in curriculum.phases.values():
        if (communication := phase.rewards.communication) and communication.judge:
            found.add(f"the judge at {communication.judge.base_url}")
    for block in (
        curriculum.trainer,
        curriculum.warmstart.trainer,
        *(each.trainer for each in curriculum.phases.values()),
    ):
        for key, value in block.items():
            if key.startswith(("report_to", "trackio_")) and value not in ("none", [], None):
                found.add(f"trainer.{key}={value}")
    return found
