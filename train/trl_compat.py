"""Every use of a private TRL name, and the mends for TRL 1.15 and transformers 5.17."""

import os
from pathlib import Path
from typing import Any

import torch
import trl.trainer.utils
from peft import set_peft_model_state_dict
from safetensors.torch import load_file
from torch import Tensor

from dispatchlab.lm.hardware import has_gpu
from dispatchlab.runs import ADAPTER_FILES

_ROWS_A_CHUNK = 256


class _TorchLogProbs:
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
        columns: dict[str, list[Tensor]] = {"log_probs": [], "entropy": [], "is_top1": []}
        for hidden, targets in zip(
            hidden_NH.split(_ROWS_A_CHUNK), targets_N.split(_ROWS_A_CHUNK), strict=True
        ):
            logits = torch.nn.functional.linear(hidden.to(weight_VH.dtype), weight_VH, bias_V).float()
            if softcap:
                logits = torch.tanh(logits * (logit_scale / softcap)) * (softcap / temperature)
            elif logit_scale != temperature:
                logits = logits * (logit_scale / temperature)
            logprobs = logits.log_softmax(dim=-1)
            columns["log_probs"].append(logprobs.gather(-1, targets[:, None])[:, 0])
            with torch.no_grad():  # these two are only logged
                columns["entropy"].append(-logprobs.exp().mul_(logprobs).sum(dim=-1))
                columns["is_top1"].append(logprobs.argmax(dim=-1) == targets)
        log_probs, entropy, is_top1 = (torch.cat(chunks) for chunks in columns.values())
        return log_probs, entropy, None, None, is_top1


def prepare_trl() -> None:
    """Call before making a trainer."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    utils: Any = trl.trainer.utils
    if not has_gpu() or utils._ChunkedLogProbFunction is None:
        utils._ChunkedLogProbFunction = _TorchLogProbs


def resume(trainer: Any, checkpoint: Path | None) -> None:
    """Train, from `checkpoint` if there is one."""
    if checkpoint is not None:
        # With beta above 0, transformers restores only the `ref` subfolder and loses the trained weights.
        set_peft_model_state_dict(trainer.model, load_file(checkpoint / ADAPTER_FILES[1]))
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
