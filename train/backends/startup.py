"""Choosing a profile and starting its libraries. Nothing may import transformers before this has run."""

import os
import sys
from importlib import import_module
from pathlib import Path

from dispatchlab.config import Curriculum, Profile
from dispatchlab.errors import InputError
from dispatchlab.extras import problem_with, require_extra
from dispatchlab.files import cache_folder

_UNSLOTH_LORA_KEYS = {"r", "lora_alpha", "lora_dropout", "use_rslora", "target_modules", "bias", "task_type"}
_NOT_IN_UNSLOTHS_LOSS = (
    "entropy_coef",
    "use_adaptive_entropy",
    "top_entropy_quantile",
    "off_policy_mask_threshold",
)
_SMALL_GPU_BYTES = 20e9


def require_training_stack(unsloth: bool = False) -> None:
    require_extra("train", "A model")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the Hub client is first imported
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    if unsloth:
        os.environ.setdefault("UNSLOTH_DISABLE_STATISTICS", "1")
        os.environ.setdefault("UNSLOTH_COMPILE_LOCATION", str(cache_folder() / "unsloth"))
        import_module("unsloth")  # it rewrites TRL's trainers, and so must come first
    import torch
    from transformers.utils import logging

    # On an H100, SDPA prefers cuDNN, which builds a plan for each new shape, and nearly every pass has one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    logging.disable_progress_bar()


def choose_profile(name: str | Path | None) -> str:
    """The one named, or else the one that suits this machine."""
    if "COLAB_RELEASE_TAG" in os.environ and not problem_with("unsloth"):
        # Unsloth sets this against fragmentation, but torch reads it at our first look at the GPU.
        os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
    if name is None:
        name, reason = pick_profile()
        print(f"Using the profile {name}, since {reason}.", file=sys.stderr)
    return str(name)


def pick_profile() -> tuple[str, str]:
    """Its name, and the reason."""
    require_extra("train", "A model")
    from dispatchlab.lm.hardware import check_driver, gpus

    if not (cards := gpus()):
        check_driver()
        return "cpu", "no GPU was found"
    if cards[0].memory < _SMALL_GPU_BYTES and _processes() == 1 and not problem_with("unsloth"):
        return "colab", "the GPU is small and Unsloth is installed"
    return "gpu", "a GPU was found"


def check_backend(profile: Profile, curriculum: Curriculum) -> None:
    """Refuse what this machine or this install can't do."""
    require_extra("train", "A model")
    from dispatchlab.lm.hardware import check_driver, resolve_precision

    if not (profile.name or "").startswith("cpu"):
        check_driver()
    if profile.sampler == "vllm":
        _check_vllm(profile, curriculum)
    if profile.backend == "unsloth":
        _check_unsloth(profile, curriculum)
    elif profile.load_in_4bit:
        require_extra("bitsandbytes", "load_in_4bit")
    resolve_precision(profile.precision)


def _check_vllm(profile: Profile, curriculum: Curriculum) -> None:
    from dispatchlab.lm.hardware import has_gpu

    if profile.backend == "unsloth" or profile.load_in_4bit:
        raise InputError("sampler: vllm works only with backend=transformers and load_in_4bit=false")
    if curriculum.lora.get("use_dora"):
        raise InputError("lora.use_dora: vLLM gets the adapter as a plain sum of weights; use sampler=tree")
    if not has_gpu():
        raise InputError(
            "sampler: vllm needs a GPU and the extra `vllm`, and no GPU was found; use sampler=tree"
        )
    require_extra("vllm", "sampler=vllm")


def _check_unsloth(profile: Profile, curriculum: Curriculum) -> None:
    from dispatchlab.lm.hardware import has_gpu, resolve_precision

    if not has_gpu():
        raise InputError(
            "backend: Unsloth needs an NVIDIA GPU and the extra `unsloth`, and no GPU was found. "
            "On Colab, choose Runtime > Change runtime type > T4 GPU. Without one, use --profile cpu."
        )
    if _processes() > 1:
        raise InputError("backend: Unsloth runs on one GPU here; for several, use --profile gpu")
    if any(each.beta for each in curriculum.phases.values()):
        raise InputError(
            "beta: Unsloth measures the KL from the base model, which would undo the earlier stages; "
            "use beta=0 or backend=transformers"
        )
    if profile.precision == "fp32" and resolve_precision("auto") == "bf16":
        raise InputError("precision: on this GPU Unsloth would use bf16; for fp32, use backend=transformers")
    blocks = [curriculum.trainer, *(each.trainer for each in curriculum.phases.values())]
    unknown_to_it = [f"trainer.{key}" for key in _NOT_IN_UNSLOTHS_LOSS if any(key in each for each in blocks)]
    unknown_to_it += [f"lora.{key}" for key in curriculum.lora if key not in _UNSLOTH_LORA_KEYS]
    if unknown_to_it:
        raise InputError(f"{unknown_to_it[0]}: isn't supported on Unsloth; use backend=transformers")
    require_extra("unsloth", "backend=unsloth")


def _processes() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))
