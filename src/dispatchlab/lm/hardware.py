"""What this machine computes well in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil
import torch

from dispatchlab.config import Precision
from dispatchlab.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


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
