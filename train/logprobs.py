"""Log-probs from hidden states, a chunk of logits at a time."""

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
        def figures(hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            logits = torch.nn.functional.linear(hidden.to(weight_VH.dtype), weight_VH, bias_V).float()
            if softcap:
                logits = torch.tanh(logits * (logit_scale / softcap)) * (softcap / temperature)
            elif logit_scale != temperature:
                logits = logits * (logit_scale / temperature)
            logprobs = logits.log_softmax(dim=-1)
            chosen = logprobs.gather(-1, targets[:, None])[:, 0]
            with torch.no_grad():  # these two are only logged
                entropy, is_top1 = -logprobs.exp().mul_(logprobs).sum(dim=-1), chosen == logprobs.amax(dim=-1)
            return chosen, entropy, is_top1

        def figures_without_logits(hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            """A log-prob depends on its own row alone, so its slope can be taken now and the logits freed."""
            fixed = hidden.detach().requires_grad_()
            chosen, entropy, is_top1 = figures(fixed, targets)
            (slope,) = torch.autograd.grad(chosen.sum(), fixed)
            return chosen.detach() + ((hidden - fixed.detach()).float() * slope).sum(dim=-1), entropy, is_top1

        compute = (
            figures_without_logits if hidden_NH.requires_grad and not weight_VH.requires_grad else figures
        )
        chunks = map(compute, hidden_NH.split(_ROWS_A_CHUNK), targets_N.split(_ROWS_A_CHUNK))
        log_probs, entropy, is_top1 = map(torch.cat, zip(*chunks, strict=True))
        return log_probs, entropy, None, None, is_top1
