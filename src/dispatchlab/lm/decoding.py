"""Running a model a token at a time without copying its whole KV cache for each token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.cache_utils import DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_GROUPED_SDPA = "dispatchlab_grouped_sdpa"
_SPARE_TOKENS = 256


class _RoomyLayer(DynamicLayer):
    """Writes new keys and values into spare room, where the stock layer concatenates."""

    def __init__(self) -> None:
        super().__init__()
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


def new_cache(model: Any) -> DynamicCache:
    cache = DynamicCache(config=model.config)
    cache.layers = [_RoomyLayer() if type(layer) is DynamicLayer else layer for layer in cache.layers]
    return cache


def keeps_every_token(cache: DynamicCache) -> bool:
    """False for sliding windows and recurrent layers."""
    return all(isinstance(layer, _RoomyLayer) for layer in cache.layers)


def _grouped_sdpa(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    """Stock attention repeats each shared key for every query head. For one token, the heads can be rows."""
    rows, heads, tokens, width = query.shape
    if tokens > 1 or kwargs.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    grouped = query.reshape(rows, key.shape[1], -1, width)
    output = torch.nn.functional.scaled_dot_product_attention(
        grouped, key, value, attn_mask=attention_mask, scale=kwargs.get("scaling")
    )
    return output.reshape(rows, 1, heads, -1), None


AttentionInterface.register(_GROUPED_SDPA, _grouped_sdpa)
AttentionMaskInterface.register(_GROUPED_SDPA, sdpa_mask)


@contextmanager
def decoding(model: Any) -> Iterator[None]:
    was_training, attention = model.training, model.config._attn_implementation
    # Evaluation mode turns off dropout, and gradient checkpointing, which would drop the cache.
    model.eval()
    if attention == "sdpa" and model.is_backend_compatible():
        model.config._attn_implementation = _GROUPED_SDPA
    try:
        with torch.no_grad():
            yield
    finally:
        model.config._attn_implementation = attention
        model.train(was_training)
