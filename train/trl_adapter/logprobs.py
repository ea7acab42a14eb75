"""Log-probs and entropies from hidden states, a chunk of logits at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_ROWS_A_CHUNK = 48


class TorchLogProbs:
    """Stands in for TRL's Triton kernel, which runs only on a GPU."""

    @staticmethod
    def apply(
        hidden_NH: Tensor,
        weight_VH: Tensor,
        bias_V: Tensor | None,
        targets_N: Tensor,
        temperature: float,
        chunk_size: int,
        softcap: float | None,
        logit_scale: float,
        outputs: tuple[str, ...],
    ) -> tuple[Tensor | None, ...]:
        def logprobs_of(hidden: Tensor) -> Tensor:
            logits = torch.nn.functional.linear(hidden.to(weight_VH.dtype), weight_VH, bias_V).float()
            if softcap:
                logits = torch.tanh(logits * (logit_scale / softcap)) * (softcap / temperature)
            elif logit_scale != temperature:
                logits = logits * (logit_scale / temperature)
            return logits.log_softmax(dim=-1)

        def with_logits(hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            logprobs = logprobs_of(hidden)
            chosen = logprobs.gather(-1, targets[:, None])[:, 0]
            return chosen, _entropy(logprobs), chosen == logprobs.amax(dim=-1)

        def without_logits(hidden: Tensor, targets: Tensor) -> Any:
            return _FreeingLogits.apply(hidden, targets, logprobs_of)  # type: ignore[no-untyped-call]

        compute = without_logits if hidden_NH.requires_grad and not weight_VH.requires_grad else with_logits
        chunks = map(compute, hidden_NH.split(_ROWS_A_CHUNK), targets_N.split(_ROWS_A_CHUNK))
        log_probs, entropy, is_top1 = map(torch.cat, zip(*chunks, strict=True))
        return log_probs, entropy, None, None, is_top1


def _entropy(logprobs_NV: Tensor) -> Tensor:
    return -(logprobs_NV.exp() * logprobs_NV).sum(dim=-1)


class _FreeingLogits(torch.autograd.Function):
    """A log-prob depends on its own row alone, so its slope can be taken at once and the logits freed.

    The entropy is most often only logged. Where the loss has it, its logits are computed again.
    """

    @staticmethod
    def forward(
        ctx: Any, hidden_NH: Tensor, targets_N: Tensor, logprobs_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        with torch.enable_grad():
            leaf_NH = hidden_NH.detach().requires_grad_()
            logprobs_NV = logprobs_of(leaf_NH)
            chosen_N = logprobs_NV.gather(-1, targets_N[:, None])[:, 0]
            (slope_NH,) = torch.autograd.grad(chosen_N.sum(), leaf_NH)
        ctx.logprobs_of = logprobs_of
        ctx.save_for_backward(hidden_NH, slope_NH)
        ctx.set_materialize_grads(False)
        return chosen_N.detach(), _entropy(logprobs_NV), chosen_N == logprobs_NV.amax(dim=-1)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor, None, None]:
        (hidden_NH, slope_NH), (by_logprob_N, by_entropy_N, _) = ctx.saved_tensors, upstream
        gradient_NH = torch.zeros_like(slope_NH) if by_logprob_N is None else slope_NH * by_logprob_N[:, None]
        if by_entropy_N is not None:
            with torch.enable_grad():
                leaf_NH = hidden_NH.detach().requires_grad_()
                gradient_NH += torch.autograd.grad(_entropy(ctx.logprobs_of(leaf_NH)), leaf_NH, by_entropy_N)[
                    0
                ]
        return gradient_NH, None, None
