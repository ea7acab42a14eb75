"""Every use of a private TRL name, and the mends for TRL 1.15 and transformers 5.17."""

import gc
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import torch
import trl.trainer.grpo_trainer
import trl.trainer.utils
from peft import set_peft_model_state_dict
from peft.tuners import lora
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from trl import GRPOTrainer
from trl.generation.vllm_generation import VLLMGeneration

from dispatchlab.errors import TrainingError
from dispatchlab.lm.hardware import has_gpu
from dispatchlab.lm.tree.backward import Scored, token_losses, traverse
from dispatchlab.lm.tree.splitting import Row, rows_of, split
from dispatchlab.runs import ADAPTER_FILES
from dispatchlab.train.logprobs import TorchLogProbs

_TIED = 1e-6
"""An advantage this small is the rounding error of a mean of equal rewards."""

# Several CPU processes load their optimiser to "cpu:0", a place that torch doesn't know.
torch.serialization.register_package(
    11, lambda _: None, lambda storage, place: storage if place.startswith("cpu:") else None
)


def prepare_trl() -> None:
    """Call before making a trainer."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    utils: Any = trl.trainer.utils
    if not has_gpu() or utils._ChunkedLogProbFunction is None:
        utils._ChunkedLogProbFunction = TorchLogProbs


@contextmanager
def keeping_adapter_precision(model: Any) -> Iterator[None]:
    """TRL rounds a 4-bit model's adapter to bf16, which loses small steps and which a T4 can't train."""
    weights = [(each, each.data) for each in model.parameters() if each.requires_grad]
    yield
    for parameter, data in weights:
        parameter.data = data.to(parameter.device)


class LastingVllm(VLLMGeneration):
    """TRL's colocated vLLM, with one engine for all phases: a finished one may not give its memory back."""

    _engines: ClassVar[dict[tuple[Any, ...], Any]] = {}

    def _init_vllm(self) -> None:
        key = (self.model.name_or_path, self.max_model_length, self.gpu_memory_utilization)
        if key not in self._engines:
            try:
                super()._init_vllm()  # type: ignore[no-untyped-call]
            except ValueError as error:
                raise TrainingError(
                    f"vLLM could not start: {error} Its share of the GPU is the setting vllm_memory. "
                    "The run goes on with another value, or with --set sampler=tree."
                ) from error
            gc.unfreeze()  # vLLM exempts all that is alive from collection, this phase's model too
            self._engines[key] = self.llm
        self.llm = self._engines[key]

    def _iter_named_params(self) -> Iterator[tuple[str, Tensor]]:
        """TRL merges and unmerges in place, which in half precision alters the base weights at each step."""
        model: Any = self.model
        for name, layer in model.get_base_model().named_modules():
            if isinstance(layer, lora.Linear):
                weight: Any = layer.get_base_layer().weight
                yield f"{name}.weight", (weight + layer.get_delta_weight("default")).detach().to(weight.dtype)


def use_lasting_vllm() -> None:
    trainers: Any = trl.trainer.grpo_trainer
    trainers.VLLMGeneration = LastingVllm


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
    _explain_failed_saves(trainer)
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))


def _explain_failed_saves(trainer: Any) -> None:
    save, folder = trainer._save_checkpoint, trainer.args.output_dir

    def save_or_explain(*arguments: Any, **options: Any) -> None:
        try:
            save(*arguments, **options)
        except (OSError, RuntimeError, SafetensorError) as error:  # torch's own words name no cause
            free = shutil.disk_usage(folder).free // 2**20
            raise TrainingError(
                f"{folder}: a checkpoint can't be written. Is the disk full? It has {free} MB free. "
                f"Earlier checkpoints are unharmed, and the same command goes on from there. ({error})"
            ) from error

    trainer._save_checkpoint = save_or_explain


class TreeTrainer(GRPOTrainer):
    """`GRPOTrainer` with the `dapo` loss computed on token trees. It expects no gradient accumulation."""

    def __init__(self, tree_tokens: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._tree_tokens = tree_tokens

    def _get_per_token_logps_and_entropies(
        self, model: Any, ids_BT: Tensor, mask_BT: Tensor, completion_length: int, **_: Any
    ) -> tuple[Tensor, None, None]:
        """TRL asks for this only to correct vLLM's samples, and for the reference at `beta` above 0."""
        logprobs_BC = torch.zeros_like(ids_BT[:, -completion_length:], dtype=torch.float32)

        def keep(scored: Scored) -> None:
            logprobs_BC[scored.rows_T, scored.columns_T] = scored.logprobs_T

        rows = rows_of(ids_BT, mask_BT, mask_BT[:, -completion_length:])
        traverse(model, split(rows, self._tree_tokens), ids_BT.device, keep)
        return logprobs_BC, None, None

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        """Runs the backward passes too, since a subtree's activations must go before the next one's come."""
        advantages_B = inputs["advantages"].where(inputs["advantages"].abs() > _TIED, 0)
        normaliser = inputs["num_items_in_batch"].clamp(min=1) / self.accelerator.num_processes
        totals = advantages_B.new_zeros(4)

        def loss_of(scored: Scored) -> Any:
            reference_T = scored.logprobs_T.detach()
            if self.beta:
                reference_T = inputs["ref_per_token_logps"][scored.rows_T, scored.columns_T]
            advantages_T = advantages_B[scored.rows_T]
            if "importance_sampling_ratio" in inputs:  # vLLM sampled
                advantages_T = (
                    advantages_T * inputs["importance_sampling_ratio"][scored.rows_T, scored.columns_T]
                )
            losses_T, kl_T = token_losses(scored.logprobs_T, advantages_T, reference_T, self.beta)
            figures_4T = torch.stack([losses_T, scored.entropies_T, kl_T, torch.ones_like(kl_T)])
            totals.add_(figures_4T.detach().sum(dim=1))
            loss = losses_T.sum() / normaliser
            return self.accelerator.scaler.scale(loss) if self.accelerator.scaler else loss

        rows = self._rows_that_teach(inputs, advantages_B)
        # The bare model, because processes differ in their number of passes and must not wait in any.
        computed = traverse(self.model, split(rows, self._tree_tokens), advantages_B.device, loss_of)
        loss: Tensor = (totals[0] / normaliser).requires_grad_()
        self._log_update(totals, computed)
        if rows and self.accelerator.num_processes == 1:
            return loss
        # One token with no weight. Its backward pass averages the processes' gradients and sets every one.
        ids_11 = inputs["completion_ids"][:1, :1]
        blank: Tensor = model(input_ids=ids_11, shift_labels=ids_11, fused_lm_head=True).log_probs
        return loss + 0 * blank.sum()

    def _rows_that_teach(self, inputs: dict[str, Any], advantages_B: Tensor) -> list[Row]:
        ids_BT, mask_BT = (
            torch.cat([inputs[f"prompt_{name}"], inputs[f"completion_{name}"]], dim=1)
            for name in ("ids", "mask")
        )
        trained_BC = inputs["completion_mask"] * inputs["tool_mask"]
        return rows_of(
            ids_BT, mask_BT, trained_BC if self.beta else trained_BC * (advantages_B != 0)[:, None]
        )

    def _log_update(self, totals: Tensor, computed: int) -> None:
        _, entropy, kl, tokens = self.accelerator.reduce(totals, "sum").tolist()
        metrics = self._metrics["train"]
        metrics["update_tokens"].append(computed)
        if tokens:
            metrics["entropy"].append(entropy / tokens)
        if self.beta:
            metrics["kl"].append(kl / tokens)
