"""The mends for TRL 1.15 and transformers 5.17."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import trl.trainer.utils
from safetensors import SafetensorError

from dispatchlab.errors import TrainingError
from dispatchlab.lm.adapter_loading import load_adapter_weights
from dispatchlab.lm.hardware import has_gpu
from dispatchlab.train.trl_adapter.logprobs import TorchLogProbs

# Several CPU processes load their optimiser to "cpu:0", a place that torch doesn't know.
torch.serialization.register_package(
    11, lambda _: None, lambda storage, place: storage if place.startswith("cpu:") else None
)


def prepare_trl() -> None:
    """Let TRL compute log-probs without a GPU or Triton. Call it before you build a trainer.

    Where either is missing, it replaces TRL's kernel with plain torch for the whole process. It also
    silences TRL's warning about experimental features.
    """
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


def on_one_device(arguments: Any) -> Any:
    """With several GPUs in sight of one process, transformers would use DataParallel, which TRL refuses."""
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def resume(trainer: Any, checkpoint: Path | None) -> None:
    """Train, from `checkpoint` if there is one."""
    if checkpoint is not None:
        # With beta above 0, transformers restores only the `ref` subfolder and loses the trained weights.
        load_adapter_weights(trainer.model, checkpoint)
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
