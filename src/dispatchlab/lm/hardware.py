"""What this machine computes well in."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil
import torch
from accelerate.utils import parse_flag_from_env

from dispatchlab.config import Precision
from dispatchlab.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_DRIVER_FOR_CUDA_12, _DRIVER_FOR_CUDA_13 = 525, 580


class Gpu(NamedTuple):
    name: str
    memory: int


def gpus() -> list[Gpu]:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() if has_gpu() else 0))
    return [Gpu(card.name, card.total_memory) for card in cards]


def device_memory() -> int:
    return min((card.memory for card in gpus()), default=int(psutil.virtual_memory().total))


def has_gpu() -> bool:
    return torch.cuda.is_available()


def lacks_flash_attention() -> bool:
    """As a T4 or V100 does."""
    return torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 0)


def falls_to_math_kernel(value: torch.Tensor) -> bool:
    """Whether SDPA would take its quadratic kernel for shared heads, which only flash attention reads."""
    return value.is_cuda and (value.dtype == torch.float32 or lacks_flash_attention())


def check_driver() -> None:
    """Refuse to fall back to the CPU where the driver sees a card and torch doesn't."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or parse_flag_from_env("ACCELERATE_USE_CPU") or has_gpu():
        return
    query = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
        driver, card = listing.partition("\n")[0].split(", ", 1)
        series = int(driver.partition(".")[0])
    except (OSError, ValueError, subprocess.SubprocessError):  # no driver, or no card
        return
    raise InputError(
        f"nvidia-smi sees the GPU {card} with driver {driver}, but torch {torch.__version__} can't use it. "
        f'{_driver_advice(series)} To train on the CPU, use --profile cpu or set CUDA_VISIBLE_DEVICES="".'
    )


def _driver_advice(series: int) -> str:
    if series < _DRIVER_FOR_CUDA_12:
        return f"Update the driver to {_DRIVER_FOR_CUDA_13} or later."
    build = "cu130" if series >= _DRIVER_FOR_CUDA_13 else "cu126"
    if torch.version.cuda and torch.version.cuda.partition(".")[0] <= build[2:4]:
        return "The build suits the driver, so check CUDA_VISIBLE_DEVICES and your access to the card."
    release, index = torch.__version__.partition("+")[0], f"https://download.pytorch.org/whl/{build}"
    return f"This driver needs `pip install --force-reinstall torch=={release} --index-url {index}`."


def resolve_precision(precision: Precision) -> Precision:
    if has_gpu():
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        if precision == "bf16" and not native_bf16:
            raise InputError(
                "precision: this GPU has no bf16, as no T4 or V100 has; use --set precision=fp16"
            )
        return precision if precision != "auto" else "bf16" if native_bf16 else "fp16"
    if precision == "fp16":
        raise InputError("precision: fp16 needs a GPU; use fp32, bf16 or auto")
    # Without these instructions bf16 is emulated, at about a 24th of the speed of fp32.
    return precision if precision != "auto" else "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


@contextmanager
def denormals_as_zero() -> Iterator[None]:
    """Attention's backward pass is full of numbers below 1e-38, and some CPUs are very slow on those.

    A thread takes the setting from its maker, so enter this before torch first computes.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
