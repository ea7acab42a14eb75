"""The baseline of `step.py`: TRL's own trainer on a plain PEFT model, sampling with `generate`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, DynamicCache

from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.hardware import DTYPES
from dispatchlab.lm.lora import new_adapter_config
from dispatchlab.lm.policy import ModelPolicy, SamplerKind
from dispatchlab.lm.samplers.base import Request, Sample, left_padded
from dispatchlab.lm.samplers.generate import GenerateSampler
from dispatchlab.train.backends.plain import Backend, Methods

SETTINGS = (
    "GRPOTrainer, PEFT and SDPA as shipped; one batched generate a turn, its KV cache kept from turn to turn "
    "and ended episodes dropped; no gradient checkpointing"
)


class StockBackend(Backend):
    def load_for_training(self, adapter: Path | None, seed: int) -> Any:
        model = AutoModelForCausalLM.from_pretrained(self.profile.model, dtype=DTYPES[self.profile.precision])
        self.base.prepare_generation(model)
        if adapter:
            return PeftModel.from_pretrained(model, adapter, is_trainable=True)
        return get_peft_model(model, new_adapter_config(self.lora))

    def methods(self, model: Any, say: Callable[[str], None]) -> Methods:
        return Methods("generate", tree_update=False)

    def training_policy(
        self, trainer: Any, calibration: Calibration, sampler: SamplerKind, seeds: Sequence[str]
    ) -> ModelPolicy:
        caching = CachingSampler(trainer.model, self.base.chat.stop_ids, trainer.temperature)
        return ModelPolicy(caching, self.base.chat, calibration.budget, seeds)


class CachingSampler(GenerateSampler):
    """It draws with our samplers' seeds, so that both sides play the same episodes, up to rounding."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        super().__init__(model, stop_ids, temperature)
        self._cache = DynamicCache(config=model.config)
        self._rows: dict[int, tuple[list[int], list[int]]] = {}
        """By slot, the padded ids so far and their mask."""

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        self._add_contexts(requests)
        rows = list(self._rows.values())
        samples = self._generate(requests, rows, past_key_values=self._cache)
        width = self._cache.get_seq_length() + 1 - len(rows[0][0])
        for (ids, mask), sample in zip(self._rows.values(), samples, strict=True):
            ids += sample.ids + [0] * (width - len(sample.ids))
            mask += [1] * len(sample.ids) + [0] * (width - len(sample.ids))
        return samples

    def _add_contexts(self, requests: Sequence[Request]) -> None:
        slots = [request.slot for request in requests]
        if self._rows and slots != list(self._rows):
            kept = [list(self._rows).index(slot) for slot in slots]
            self._cache.batch_select_indices(torch.tensor(kept, device=self._model.device))
        self._rows = {slot: self._rows.get(slot, ([], [])) for slot in slots}
        news = [request.context[sum(self._rows[request.slot][1]) :] for request in requests]
        width = max(map(len, news))
        for (ids, mask), new in zip(self._rows.values(), news, strict=True):
            ids += left_padded(new, width)
            mask += left_padded([1] * len(new), width)
