"""Sampling through a model's own `generate`, for one whose forward pass and KV cache are not the usual."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dispatchlab.lm.samplers.base import Request, Sample, decoding, draw, left_padded


class GenerateSampler:
    """It draws the tokens that our other samplers do, up to rounding. Each turn reads its context anew."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        self._model, self._stop_ids, self._temperature = model, stop_ids, temperature

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        contexts = [list(request.context) for request in requests]
        width = max(map(len, contexts))
        rows = [(left_padded(ids, width), left_padded([1] * len(ids), width)) for ids in contexts]
        return self._generate(requests, rows)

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
            self._model.generate(
                input_ids=ids_BT,
                attention_mask=mask_BT,
                logits_processor=[choose],
                max_length=ids_BT.shape[1] + max(request.max_tokens for request in requests),
                eos_token_id=stop,
                pad_token_id=stop,
                use_cache=True,
                **options,
            )
        return samples
