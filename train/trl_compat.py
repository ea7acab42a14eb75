"""Every use of a private TRL name, and the mends for TRL 1.15 and transformers 5.17."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import trl.trainer.utils
from peft import set_peft_model_state_dict
from safetensors.torch import load_file
from torch import Tensor
from trl import GRPOTrainer

from dispatchlab.lm.hardware import has_gpu
from dispatchlab.runs import ADAPTER_FILES
from dispatchlab.train.tree_update import Row, pack, token_losses

_ROWS_A_CHUNK = 256
_TIED = 1e-6
"""An advantage this small is the rounding error of a mean of equal rewards."""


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


# Several CPU processes load their optimiser to "cpu:0", a place that torch doesn't know.
torch.serialization.register_package(
    11, lambda _: None, lambda storage, place: storage if place.startswith("cpu:") else None
)


def prepare_trl() -> None:
    """Call before making a trainer."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    utils: Any = trl.trainer.utils
    if not has_gpu() or utils._ChunkedLogProbFunction is None:
        utils._ChunkedLogProbFunction = _TorchLogProbs


def on_one_device(arguments: Any) -> Any:
    """With several GPUs in sight of one process, transformers would use DataParallel, which TRL refuses."""
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def resume(trainer: Any, checkpoint: Path | None) -> None:
    """Train, from `checkpoint` if there is one."""
    if checkpoint is not None:
        # With beta above 0, transformers restores only the `ref` subfolder and loses the trained weights.
        set_peft_model_state_dict(trainer.model, load_file(checkpoint / ADAPTER_FILES[1]))
    if trainer.accelerator.scaler is None:  # the checkpoint may come from a run in fp16
        trainer._load_scaler = lambda _: None
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))


class TreeTrainer(GRPOTrainer):
    """`GRPOTrainer` with the `dapo` loss computed on token trees. It expects no gradient accumulation."""

    def __init__(self, tree_tokens: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._tree_tokens = tree_tokens

    def _get_per_token_logps_and_entropies(self, *arguments: Any, **options: Any) -> Any:
        # Left to TRL is only the reference's pass, at beta above 0. It would take the whole batch at once.
        return super()._get_per_token_logps_and_entropies(*arguments, **options | {"batch_size": 1})

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        trained_BC = (inputs["completion_mask"] * inputs["tool_mask"]).bool()
        advantages_B = inputs["advantages"].where(inputs["advantages"].abs() > _TIED, 0)
        advantages_BC = advantages_B[:, None].expand_as(trained_BC)
        reference_BC = inputs.get("ref_per_token_logps", torch.zeros_like(advantages_BC))
        normaliser = inputs["num_items_in_batch"].clamp(min=1) / self.accelerator.num_processes
        trees = list(pack(self._rows_that_teach(inputs, trained_BC), self._tree_tokens))
        loss: Tensor = advantages_BC.new_zeros(())
        totals = advantages_BC.new_zeros(3)
        for packed in trees:
            rows = [row.index for row in packed.rows]
            last = packed is trees[-1]
            # Processes differ in their number of trees, so they meet only in the last one's backward.
            with nullcontext() if last else self.accelerator.no_sync(model):
                with self.accelerator.autocast(), self._within_memory(len(packed.tree)):
                    logprobs_T, entropies_T = packed.logprobs_and_entropies(model, self.accelerator.device)
                advantages_T, reference_T = (
                    each[rows][trained_BC[rows]][: len(logprobs_T)] for each in (advantages_BC, reference_BC)
                )
                losses_T, kl_T = token_losses(logprobs_T, advantages_T, reference_T, self.beta)
                share = losses_T.sum() / normaliser
                if not last:
                    self.accelerator.backward(share)
            loss = loss + (share if last else share.detach())
            totals += torch.stack([entropies_T.sum(), kl_T.sum(), torch.ones_like(kl_T).sum()]).detach()
        entropy, kl, tokens = self.accelerator.reduce(totals, "sum").tolist()
        metrics = self._metrics["train"]
        metrics["entropy"].append(entropy / tokens)
        metrics["update_tokens"].append(sum(len(packed.tree) for packed in trees))
        if self.beta:
            metrics["kl"].append(kl / tokens)
        return loss

    @contextmanager
    def _within_memory(self, tokens: int) -> Iterator[None]:
        """A rollout can't be split, so one that is too long for a pass gets gradient checkpointing."""
        too_long = tokens > self._tree_tokens and not self.args.gradient_checkpointing
        model: Any = self.model
        if too_long:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        yield
        if too_long:
            model.gradient_checkpointing_disable()

    def _rows_that_teach(self, inputs: dict[str, Any], trained_BC: Tensor) -> list[Row]:
        rows = []
        columns = (
            inputs[name].tolist() for name in ("prompt_ids", "prompt_mask", "completion_ids", "advantages")
        )
        for index, (padded, mask, completion, advantage, trained) in enumerate(
            zip(*columns, trained_BC.tolist(), strict=True)
        ):
            prompt = padded[mask.index(1) :]
            positions = [len(prompt) + offset for offset, sampled in enumerate(trained) if sampled]
            if self.beta or abs(advantage) > _TIED:
                rows.append(Row(index, prompt + completion, positions))
        # With nothing to learn, a process must still join the others' backward pass. One token does that.
        return rows or [Row(index, completion[:1] * 2, [1])]
