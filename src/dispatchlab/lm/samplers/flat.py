"""Sampling with one batch row an episode and one token a pass. It serves any model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from dispatchlab.lm.samplers.base import Request, Sample, decoding, draw, left_padded
from dispatchlab.lm.tree.attention import install_attention

_SPARE_TOKENS = 256


class _RoomyLayer(DynamicLayer):
    """Writes new keys and values into spare room, where the stock layer concatenates."""

    def __init__(self) -> None:
        DynamicLayer.__init__(self)
        self._store: Tensor | None = None

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        if key_states.shape != value_states.shape:
            return super().update(key_states, value_states)
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        rows, heads, added, width = key_states.shape
        start = self.get_seq_length()
        end = start + added
        if self._store is None or end > self._store.shape[3]:
            self._store = value_states.new_empty(2, rows, heads, end + _SPARE_TOKENS, width)
            if start and self.keys is not None and self.values is not None:
                self._store[0, :, :, :start], self._store[1, :, :, :start] = self.keys, self.values
        self._store[0, :, :, start:end], self._store[1, :, :, start:end] = key_states, value_states
        self.keys, self.values = self._store[0, :, :, :end], self._store[1, :, :, :end]
        return self.keys, self.values

    def batch_select_indices(self, indices: Tensor) -> None:
        super().batch_select_indices(indices)
        self._store = None


class FlatSampler:
    """The KV cache is kept from turn to turn."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        self._model = model
        self._stop_ids = stop_ids
        self._temperature = temperature
        install_attention(model)
        self._clear(slots=[])

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        with decoding(self._model):
            return self._sample(requests)

    def _sample(self, requests: Sequence[Request]) -> list[Sample]:
        self._keep_rows_for(requests)
        samples = [Sample() for _ in requests]
        pending = [list(request.context[len(self._cached[request.slot]) :]) for request in requests]
        while live := [row for row, ids in enumerate(pending) if ids]:
            logits_BV = self._forward(pending)[live]
            uniforms = [
                [requests[row].uniform(len(requests[row].context) + len(samples[row].ids))] for row in live
            ]
            drawn = draw(logits_BV, self._temperature, uniforms, [requests[row].allowed for row in live])
            for row, ((token, logprob),) in zip(live, drawn, strict=True):
                samples[row].append(token, logprob, requests[row], self._stop_ids)
                pending[row] = [] if samples[row].finished else [token]
        return samples

    def _clear(self, slots: list[int]) -> None:
        self._cache = DynamicCache(config=self._model.config)
        self._cache.layers = [
            _RoomyLayer() if type(each) is DynamicLayer else each for each in self._cache.layers
        ]
        self._cached: dict[int, list[int]] = {slot: [] for slot in slots}
        self._mask_BT = torch.zeros(len(slots), 0, dtype=torch.long, device=self._model.device)

    def _keep_rows_for(self, requests: Sequence[Request]) -> None:
        slots = [request.slot for request in requests]
        # Padding between turns would count towards a sliding window, so such models start each turn afresh.
        plain = all(isinstance(layer, _RoomyLayer) for layer in self._cache.layers)
        if not (plain and all(map(self._continues, requests))):
            self._clear(slots)
        elif slots != list(self._cached):
            rows = torch.tensor([list(self._cached).index(slot) for slot in slots], device=self._model.device)
            self._cache.batch_select_indices(rows)
            self._mask_BT = self._mask_BT[rows]
            self._cached = {slot: self._cached[slot] for slot in slots}

    def _continues(self, request: Request) -> bool:
        cached = self._cached.get(request.slot)
        return cached is not None and list(request.context[:-1][: len(cached)]) == cached

    def _forward(self, pending: list[list[int]]) -> Tensor:
        """Feed each row its new ids, padded on the left, and return the logits after them."""
        width = max(map(len, pending))
        ids_BW = self._mask_BT.new_tensor([left_padded(ids, width) for ids in pending])
        mask_BW = self._mask_BT.new_tensor([left_padded([1] * len(ids), width) for ids in pending])
        self._mask_BT = torch.cat([self._mask_BT, mask_BW], dim=1)
        for cached, ids in zip(self._cached.values(), pending, strict=True):
            cached += ids
        output = self._model(
            input_ids=ids_BW,
            attention_mask=self._mask_BT,
            position_ids=(self._mask_BT.cumsum(dim=1) - 1).clamp(min=0)[:, -width:],
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        logits_BV: Tensor = output.logits[:, -1]
        return logits_BV
