"""Timing a few passes of a model on this device. Its weights are random, so none are downloaded."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import Any, Self

import torch

from dispatchlab.config import Profile
from dispatchlab.lm.hardware import DTYPES, has_gpu, resolve_precision
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import with_new_adapter
from dispatchlab.lm.norms import quicken_norms
from dispatchlab.lm.policy import new_sampler
from dispatchlab.lm.samplers.base import Request
from dispatchlab.lm.tree.attention import takes_tree

_PASSES = 8
_CPU_TOKENS, _GPU_TOKENS = 256, 2048
_RANDOM_NUMBERS = 2**26
"""All weights are views of these. They are more than a processor's cache holds."""


@dataclass(frozen=True)
class PassTimes:
    """In seconds."""

    sampling_pass: float
    token_read: float
    token_trained: float
    """Forward and backward."""
    takes_tree: bool

    @classmethod
    def measure(cls, base: PretrainedModel, profile: Profile, rollouts: int) -> Self:
        """Of the plain back end with unquantised weights, sampling this many `rollouts` side by side."""
        dtype = DTYPES[resolve_precision(profile.precision)]
        lora = {"r": profile.lora_rank, "target_modules": "all-linear"}
        model = with_new_adapter(_with_random_weights(base.skeleton(dtype), dtype), lora, seed=0)
        quicken_norms(model)
        tree = takes_tree(model, lambda _: None) and profile.backend == "transformers"
        sampler = new_sampler(
            model, frozenset(), "tree" if tree and profile.sampler != "flat" else "flat", 1.0
        )
        seeds = map(str, count())  # new ones each time, or the sampler would draft its last replies
        passes: list[None] = []
        model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(None))

        def sample() -> None:
            passes.clear()
            sampler.sample([Request(slot, (0, slot % 100), _PASSES, next(seeds)) for slot in range(rollouts)])

        sampling = _seconds(sample) / len(passes)

        tokens = min(base.context, _GPU_TOKENS if has_gpu() else _CPU_TOKENS)
        ids_1T = torch.zeros(1, tokens, dtype=torch.long, device=model.device)

        def forward() -> Any:
            with torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
                return model(input_ids=ids_1T, use_cache=False, logits_to_keep=tokens // 8).logits.sum()

        reading = _seconds(torch.no_grad()(forward))
        if profile.gradient_checkpointing:
            model.train().gradient_checkpointing_enable()
        return cls(sampling, reading / tokens, _seconds(lambda: forward().backward()) / tokens, tree)


def _with_random_weights(skeleton: Any, dtype: torch.dtype) -> Any:
    device = torch.cuda.current_device() if has_gpu() else "cpu"
    sizes = [each.numel() for each in skeleton.parameters()]
    length, start = max(*sizes, min(sum(sizes), _RANDOM_NUMBERS)), 0
    numbers = torch.empty(length, dtype=dtype, device=device).uniform_(-0.02, 0.02)
    for module in skeleton.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            start = 0 if start + weight.numel() > length else start
            view = numbers[start : start + weight.numel()].view(weight.shape)
            setattr(module, name, torch.nn.Parameter(view, requires_grad=False))
            start += weight.numel() + -weight.numel() % 64  # kernels want their weights aligned
    return skeleton.to(device)


def _seconds(work: Callable[[], object]) -> float:
    """Of its second run, since the first sets up kernels and memory."""
    for _ in range(2):
        began = perf_counter()
        work()
        if has_gpu():
            torch.cuda.synchronize()
    return perf_counter() - began
