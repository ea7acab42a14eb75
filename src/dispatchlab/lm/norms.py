"""An RMS norm for training on a CPU, where the stock one makes many passes in fp32 and keeps two of them."""

from typing import Any

import torch
from torch import Tensor, nn

_PLAIN_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


class _Normalise(torch.autograd.Function):
    """For frozen gains."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, gains: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).float()
        scale = (length.square() / len(gains) + epsilon).rsqrt().to(hidden.dtype)
        unit: Tensor = hidden * scale
        ctx.save_for_backward(unit, scale, gains)
        return unit * gains

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        unit, scale, gains = ctx.saved_tensors
        by_unit = upstream[0] * gains
        along = (by_unit * unit).mean(dim=-1, keepdim=True)
        return by_unit.addcmul_(unit, along, value=-1).mul_(scale), None, None


class _Norm(nn.Module):
    weight: Tensor
    variance_epsilon: float

    def forward(self, hidden: Tensor) -> Tensor:
        normalised: Tensor = _Normalise.apply(hidden, self.weight, self.variance_epsilon)  # type: ignore[no-untyped-call]
        return normalised


def quicken_norms(model: Any) -> None:
    for module in model.modules():
        if type(module).__name__ in _PLAIN_NORMS and module.weight.is_cpu and not module.weight.requires_grad:
            module.__class__ = _Norm
