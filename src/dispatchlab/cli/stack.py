"""Choosing a profile and starting its libraries. Nothing may import transformers before this has run."""

import json
import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from dispatchlab.cli.output import note
from dispatchlab.config import PHASES, Curriculum, Profile, load_profile
from dispatchlab.errors import InputError
from dispatchlab.extras import problem_with, require_extra
from dispatchlab.files import cache_folder

_SMALL_GPU_BYTES = 20e9


def require_training_stack(unsloth: bool = False) -> None:
    require_extra("train", "A model")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the Hub client is first imported
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    if unsloth:
        os.environ.setdefault("UNSLOTH_DISABLE_STATISTICS", "1")
        os.environ.setdefault("UNSLOTH_COMPILE_LOCATION", str(cache_folder() / "unsloth"))
        import_module("unsloth")  # it rewrites TRL's trainers, and so must come first
    from transformers.utils import logging

    logging.disable_progress_bar()


def as_overrides(overrides: Sequence[str] | None, **flags: object) -> list[str]:
    """`--set`, followed by the flags that stand for a key."""
    given = (f"{key}={json.dumps(value)}" for key, value in flags.items() if value is not None)
    return [*(overrides or ()), *given]


def open_profile(name: str | None, overrides: Sequence[str]) -> Profile:
    if "COLAB_RELEASE_TAG" in os.environ and not problem_with("unsloth"):
        # Unsloth sets this against fragmentation, but torch reads it at our first look at the GPU.
        os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
    if name is None:
        name, reason = pick_profile()
        note(f"Using the profile {name}, since {reason}.")
    profile = load_profile(name, overrides)
    if Path(profile.model).is_dir():  # an adapter names its base model, and must find it from any directory
        return profile.model_copy(update={"model": str(Path(profile.model).resolve())})
    return profile


def pick_profile() -> tuple[str, str]:
    """Its name, and the reason."""
    require_extra("train", "A model")
    from dispatchlab.lm.hardware import gpus

    if not (cards := gpus()):
        return "cpu", "no GPU was found"
    if cards[0].memory < _SMALL_GPU_BYTES and _processes() == 1 and not problem_with("unsloth"):
        return "colab", "the GPU is small and Unsloth is installed"
    return "gpu", "a GPU was found"


def check_backend(profile: Profile, curriculum: Curriculum) -> None:
    """Refuse what this machine or this install can't do."""
    require_extra("train", "A model")
    from dispatchlab.lm.hardware import has_gpu, resolve_precision

    if profile.sampler == "vllm" and (profile.backend == "unsloth" or profile.load_in_4bit):
        raise InputError("sampler: vllm works only with backend=transformers and load_in_4bit=false")
    if profile.backend == "unsloth":
        if not has_gpu():
            raise InputError(
                "backend: Unsloth needs an NVIDIA GPU and the extra `unsloth`, and no GPU was found. "
                "On Colab, choose Runtime > Change runtime type > T4 GPU. Without one, use --profile cpu."
            )
        if _processes() > 1:
            raise InputError("backend: Unsloth runs on one GPU here; for several, use --profile gpu")
        if any(curriculum.phase(each).beta for each in PHASES):
            raise InputError(
                "beta: Unsloth measures the KL from the base model, which would undo the earlier stages; "
                "use beta=0 or backend=transformers"
            )
        if profile.precision == "fp32" and resolve_precision("auto") == "bf16":
            raise InputError(
                "precision: on this GPU Unsloth would use bf16; for fp32, use backend=transformers"
            )
        require_extra("unsloth", "backend=unsloth")
    elif profile.load_in_4bit:
        require_extra("bitsandbytes", "load_in_4bit")
    if profile.sampler == "vllm":
        if not has_gpu():
            raise InputError(
                "sampler: vllm needs a GPU and the extra `vllm`, and no GPU was found; use sampler=tree"
            )
        require_extra("vllm", "sampler=vllm")
    resolve_precision(profile.precision)


def _processes() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))
