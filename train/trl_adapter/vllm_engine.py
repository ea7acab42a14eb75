"""TRL's colocated vLLM engine, mended."""

import gc
from collections.abc import Iterator
from typing import Any, ClassVar

import trl.trainer.grpo_trainer
from peft.tuners import lora
from torch import Tensor
from trl.generation.vllm_generation import VLLMGeneration

from dispatchlab.errors import TrainingError

_PREFIX = "model."


class LastingVllm(VLLMGeneration):
    """TRL's colocated vLLM, with one engine for all phases: a finished one may not give its memory back."""

    _engines: ClassVar[dict[tuple[Any, ...], Any]] = {}
    most_rollouts: ClassVar[int] = 1
    stored_prefix: ClassVar[str] = _PREFIX

    def _init_vllm(self) -> None:
        # TRL sizes it for the phase at hand, and a later one may sample more at once.
        self.max_num_seqs = max(self.max_num_seqs or 1, self.most_rollouts)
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
                merged = (weight + layer.get_delta_weight("default")).detach().to(weight.dtype)
                yield f"{name.replace(_PREFIX, self.stored_prefix, 1)}.weight", merged


def use_lasting_vllm(most_rollouts: int, text_part_alone: bool) -> None:
    """vLLM loads the whole stored model, also where we load its `text_part_alone`."""
    LastingVllm.most_rollouts = most_rollouts
    LastingVllm.stored_prefix = f"{_PREFIX}language_model." if text_part_alone else _PREFIX
    trainers: Any = trl.trainer.grpo_trainer
    trainers.VLLMGeneration = LastingVllm
