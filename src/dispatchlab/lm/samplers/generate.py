"""Sampling through a model's own `generate`, for one whose forward pass and KV cache are not the usual."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from transformers import Cache, DynamicCache
from transformers.cache_utils import DynamicLayer

from dispatchlab.lm.samplers.base import Request, Sample, decoding, draw, left_padded
from dispatchlab.lm.tree.trie import shared_length

_FEWEST_NEW_TOKENS = 2
"""Unsloth would take a single one for a step of the decoding before, and read that one's buffers."""


class GenerateSampler:
    """It draws the tokens that our other samplers do, up to rounding. Each turn reads its context anew."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        self._model, self._stop_ids, self._temperature = model, stop_ids, temperature

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        return self._generate(requests, _padded_rows(requests))

    def _generate(
        self, requests: Sequence[Request], rows: Sequence[tuple[list[int], list[int]]], **options: Any
    ) -> list[Sample]:
        """`rows` has each request's padded ids and their mask."""
        ids_BT, mask_BT = torch.tensor(rows, device=self._model.device).unbind(1)
        samples, stop = [Sample() for _ in requests], min(self._stop_ids)
        pairs = list(zip(requests, samples, strict=True))

        def choose(_: Tensor, logits_BV: Tensor) -> Tensor:
            """Draw here, and leave the greedy search that follows no other choice."""
            uniforms = [
                [request.uniform(len(request.context) + len(sample.ids))] for request, sample in pairs
            ]
            drawn = draw(logits_BV, self._temperature, uniforms, [each.allowed for each in requests])
            for (request, sample), ((token, logprob),) in zip(pairs, drawn, strict=True):
                if not sample.finished:
                    sample.append(token, logprob, request, self._stop_ids)
            tokens_B1 = ids_BT.new_tensor([[stop if each.finished else each.ids[-1]] for each in samples])
            return torch.zeros_like(logits_BV).scatter_(1, tokens_B1, 1.0)

        with decoding(self._model):
            output = self._model.generate(
                input_ids=ids_BT,
                attention_mask=mask_BT,
                logits_processor=[choose],
                max_length=ids_BT.shape[1] + max(request.max_tokens for request in requests),
                eos_token_id=stop,
                pad_token_id=stop,
                use_cache=True,
                **options,
            )
        self._keep(output)
        return samples

    def _keep(self, output: Any) -> None:
        pass


class CachingGenerateSampler(GenerateSampler):
    """It hands `generate` the keys and values of the turn before, moved to where the new batch has them.

    So the batch is the one that it would be with no cache, padded only on the left.
    """

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        super().__init__(model, stop_ids, temperature)
        self._layers: list[tuple[Tensor, Tensor]] = []
        self._held: list[tuple[int, tuple[int, ...]]] = []
        """For each row of the layers, its padding and then its tokens."""

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        rows = _padded_rows(requests)
        paddings = [mask.count(0) for _, mask in rows]
        cache = self._cache_for(requests, paddings) if self._layers else None
        options = {"past_key_values": cache} if cache else {}
        samples = self._generate(requests, rows, return_dict_in_generate=True, **options)
        self._held = [
            (padding, (*request.context, *sample.ids[:-1]))  # the last token was drawn, and never read
            for padding, request, sample in zip(paddings, requests, samples, strict=True)
        ]
        return samples

    def _keep(self, output: Any) -> None:
        cache = output.past_key_values
        if not isinstance(cache, Cache):  # Unsloth's own decoders give a list of pairs
            self._layers = list(cache)
        elif all(type(layer) is DynamicLayer for layer in cache.layers):  # the others forget positions
            self._layers = [(layer.keys, layer.values) for layer in cast(Any, cache.layers)]

    def _cache_for(self, requests: Sequence[Request], paddings: Sequence[int]) -> DynamicCache | None:
        """The batch's first columns, for as far as every row has them. The old layers are used up."""
        layers, self._layers = self._layers, []
        sources = [self._best_row(request.context[:-_FEWEST_NEW_TOKENS]) for request in requests]
        width = min(padding + shared for padding, (shared, _) in zip(paddings, sources, strict=True))
        if not width:
            return None
        device, cache = layers[0][0].device, DynamicCache()
        shifts = [
            (row, self._held[row][0], padding) for padding, (_, row) in zip(paddings, sources, strict=True)
        ]
        rows_B1, old_B1, new_B1 = torch.tensor(shifts, device=device).T[..., None]
        # Padding gets a copy of the row's first token, since a mask doesn't hide a NaN.
        columns_BT = (torch.arange(width, device=device) - new_B1).clamp(min=0) + old_B1
        for number in range(len(layers)):
            keys, values = (each[rows_B1, :, columns_BT].transpose(1, 2) for each in layers.pop(0))
            cache.update(keys, values, number)
        return cache

    def _best_row(self, context: Sequence[int]) -> tuple[int, int]:
        """The most tokens that a row shares with the context, and that row."""
        return max((shared_length(context, ids), row) for row, (_, ids) in enumerate(self._held))


def _padded_rows(requests: Sequence[Request]) -> list[tuple[list[int], list[int]]]:
    width = max(len(request.context) for request in requests)
    return [
        (left_padded(each.context, width), left_padded([1] * len(each.context), width)) for each in requests
    ]
