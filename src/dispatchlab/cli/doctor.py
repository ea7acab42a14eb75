"""The `doctor` command."""

import os
import platform
from collections.abc import Iterator
from typing import TYPE_CHECKING

from typer import Exit

from dispatchlab.cli.options import CurriculumName, ModelName, Overrides, ProfileName
from dispatchlab.config import Curriculum, Profile
from dispatchlab.errors import InputError
from dispatchlab.extras import installed_version, problem_with, requirements
from dispatchlab.stage import BASE
from dispatchlab.stage_config import StageConfig
from dispatchlab.terminal import printable
from dispatchlab.train.backends.startup import (
    check_backend,
    choose_profile,
    pick_profile,
    require_training_stack,
)
from dispatchlab.train.planning.recipe import Recipe
from dispatchlab.train.planning.request import Request, as_overrides

if TYPE_CHECKING:
    from dispatchlab.lm.loading import PretrainedModel

_EXTRAS = ("train", "bitsandbytes", "unsloth", "vllm")
_USABLE_SHARE = 0.9


def doctor(
    curriculum: CurriculumName = "shipment",
    profile: ProfileName = None,
    model: ModelName = None,
    overrides: Overrides = None,
) -> None:
    """Show the hardware, the versions, and a run's memory and time. Exits 1 if something has to change."""
    settings = as_overrides(overrides, model=model)
    recipe = Recipe.load(Request(curriculum, choose_profile(profile or "cpu"), settings))
    for topic, line in (*machine(), *versions()):
        _say(topic, line)
    try:
        if profile is None:
            profile, reason = pick_profile()
            recipe, profile = (
                Recipe.load(Request(curriculum, profile, settings)),
                f"{profile}, since {reason}",
            )
        _say("profile", profile)
        check_backend(recipe.profile, recipe.curriculum)
        change = _check_model(recipe.curriculum, recipe.profile)
    except InputError as error:
        change = str(error)
    _say("to change", change or "nothing")
    if change:
        raise Exit(1)


def machine() -> Iterator[tuple[str, str]]:
    yield "system", f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores"
    if installed_version("torch"):
        from dispatchlab.lm.hardware import gpus

        for name, memory in gpus():
            yield "GPU", f"{name}, {memory / 1e9:.1f} GB"
        if not gpus():
            yield "GPU", "none that torch can use"


def versions() -> Iterator[tuple[str, str]]:
    yield "dispatchlab", str(installed_version("dispatchlab"))
    for extra in _EXTRAS:
        found = ", ".join(f"{each.name} {installed_version(each.name)}" for each in requirements(extra))
        yield f"[{extra}]", problem_with(extra) or found


def _check_model(curriculum: Curriculum, profile: Profile) -> str | None:
    require_training_stack()
    from dispatchlab.lm.loading import PretrainedModel
    from dispatchlab.lm.lora import check_lora
    from dispatchlab.train.backends.plain import check_quantisation, describe_backend

    _say("model", f"{profile.model} {describe_backend(profile)}")
    base = PretrainedModel.open(profile.model, profile.thinking)
    for note in base.notes:
        _say("note", note)
    check_quantisation(base, profile)
    if curriculum.lora:
        check_lora(StageConfig(stage=BASE, curriculum=curriculum, profile=profile).lora, base.skeleton())
    if change := _check_memory(curriculum, profile, base):
        return change
    _show_time(curriculum, profile, base)
    return None


def _show_time(curriculum: Curriculum, profile: Profile, base: "PretrainedModel") -> None:
    from dispatchlab.lm.hardware import denormals_as_zero
    from dispatchlab.train.backends.duration import Duration
    from dispatchlab.train.backends.pass_times import PassTimes

    rollouts = profile.tasks_per_step * max(each.group_size for each in curriculum.phases.values())
    with denormals_as_zero():
        times = PassTimes.measure(base, profile, min(rollouts, profile.rollout_batch or rollouts))
    other_kernels = (
        profile.backend == "unsloth" or profile.load_in_4bit or profile.sampler not in ("tree", "flat")
    )
    _say(
        "speed",
        f"{1000 * times.sampling_pass:.0f} ms a sampling pass; "
        f"{1 / times.token_read:,.0f} tokens a second read and {1 / times.token_trained:,.0f} trained"
        + (", with the plain back end's kernels and not this profile's" if other_kernels else ""),
    )
    thoughts = ", and more for each thought" if profile.thinking else ""
    _say("time", f"{Duration.of(curriculum, profile, base, times)}{thoughts}")


def _check_memory(curriculum: Curriculum, profile: Profile, base: "PretrainedModel") -> str | None:
    from dispatchlab.lm.hardware import device_memory
    from dispatchlab.train.backends.footprint import Footprint
    from dispatchlab.train.backends.memory import as_flag

    footprint, memory = Footprint.of(curriculum, profile, base), device_memory()
    work, need = footprint.peak(profile, memory)
    _say(
        "memory",
        f"about {need / 1e9:.1f} of {memory / 1e9:.1f} GB, during {work}, "
        f"for episodes of up to {footprint.tokens:,} tokens",
    )
    settings = footprint.settings_to_fit(profile, memory, _USABLE_SHARE)
    if settings is None:
        return "no setting makes this fit; choose a smaller --model"
    return " ".join(as_flag(*change) for change in settings.items()) or None


def _say(topic: str, line: str) -> None:
    print(f"{topic:<15}{printable(line)}", flush=True)
