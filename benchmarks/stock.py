"""The baseline of the benchmarks: TRL's own trainer on a plain PEFT model, sampling with `generate`."""

from collections.abc import Callable, Sequence
from itertools import compress, count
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
from dispatchlab.lm.tree.trie import shared_length
from dispatchlab.train.backends.plain import Backend, Methods

SETTINGS = (
    "GRPOTrainer, PEFT and SDPA as shipped; one batched generate a reply, its KV cache kept between them "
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
        self._rows: list[tuple[list[int], list[int]]] = []
        """The padded ids that the cache holds, and their mask."""

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        self._add_contexts(requests)
        samples = self._generate(requests, self._rows, past_key_values=self._cache)
        width = self._cache.get_seq_length() - len(self._rows[0][0])
        for (ids, mask), sample in zip(self._rows, samples, strict=True):
            ids += [*sample.ids, *[0] * width][:width]
            mask += ([1] * len(sample.ids) + [0] * width)[:width]
        return samples

    def _add_contexts(self, requests: Sequence[Request]) -> None:
        """Each request takes over the row that holds most of its context. The rest of that row is masked."""
        sources = [self._best_row(request.context[:-1]) for request in requests]
        width = max((places[-1] + 1 for _, places in sources if places), default=0)
        if width:
            self._cache.batch_select_indices(
                torch.tensor([row for row, _ in sources], device=self._model.device)
            )
            self._cache.crop(width - self._cache.get_seq_length() or width)
        else:
            self._cache = DynamicCache(config=self._model.config)
        news = [
            request.context[len(places) :] for request, (_, places) in zip(requests, sources, strict=True)
        ]
        added, rows = max(map(len, news)), []
        for (row, places), new in zip(sources, news, strict=True):
            kept, ids = set(places), self._rows[row][0][:width] if width else []
            mask = [int(place in kept) for place in range(width)]
            rows.append((ids + left_padded(new, added), mask + left_padded([1] * len(new), added)))
        self._rows = rows

    def _best_row(self, context: Sequence[int]) -> tuple[int, list[int]]:
        """A row, and the places in it of the start of this context."""
        found = [
            (row, list(compress(count(), mask))[: shared_length(context, list(compress(ids, mask)))])
            for row, (ids, mask) in enumerate(self._rows)
        ]
        return max(found, key=lambda each: len(each[1]), default=(0, []))
