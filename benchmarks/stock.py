"""The baseline of `step.py`: TRL's own trainer on a plain PEFT model, sampling with `generate`."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

from dispatchlab.lm.samplers.base import Request, Sample, left_padded
from dispatchlab.lm.samplers.generate import GenerateSampler

SETTINGS = (
    "GRPOTrainer, PEFT and SDPA as shipped; one batched generate a turn, its KV cache kept from turn to turn "
    "and ended episodes dropped; no gradient checkpointing"
)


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
