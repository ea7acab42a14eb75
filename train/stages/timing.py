"""What a stage records of the machine that it ran on."""

import os
import platform
import re
from pathlib import Path

import torch
from accelerate import PartialState

from dispatchlab.config import Profile
from dispatchlab.extras import installed_version
from dispatchlab.lm.hardware import gpus, resolve_precision
from dispatchlab.runs import Timing


def timing_of(profile: Profile, val_seconds: float) -> Timing:
    libraries = ["dispatchlab", "torch", "transformers", "trl", "peft"]
    libraries += [name for name in (profile.backend, profile.sampler) if name in ("unsloth", "vllm")]
    return Timing(
        val_seconds=val_seconds,
        hardware=_hardware(),
        precision=resolve_precision(profile.precision),
        versions={name: version for name in libraries if (version := installed_version(name))},
    )


def _hardware() -> str:
    if cards := gpus():
        device = f"{cards[0].name} with {cards[0].memory / 1e9:.0f} GB"
    else:
        device = f"{_processor()}, on {torch.get_num_threads()} of {os.cpu_count()} cores"
    processes = PartialState().num_processes
    return device if processes == 1 else f"{processes} processes, each {device}"


def _processor() -> str:
    # On Linux, `platform` knows only the architecture.
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.is_file() and re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.MULTILINE)
    return named[1] if named else f"A CPU ({platform.machine()})"
