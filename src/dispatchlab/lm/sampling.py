"""Drawing replies from a model's own distribution: no top-k, no top-p and no repetition penalty."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor

from dispatchlab.lm.decoding import decoding, keeps_every_token, new_cache


@dataclass(frozen=True)
class Request:
    slot: int
    context: tuple[int, ...]
    max_tokens: int
    seed: str
    """With a token's position, it fixes the chance behind that token, whatever else is in the batch."""


@dataclass
class Sample:
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)


class Sampler(Protocol):
    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        """Continue each context up to and including a stop token, or for `max_tokens`."""


def draw(logits_BV: Tensor, temperature: float, keys: Sequence[str]) -> tuple[list[int], list[float]]:
    """A token and its log-prob for each row. Temperature 0 takes the likeliest."""
    logprobs_BV = torch.log_softmax(logits_BV.float() / (temperature or 1.0), dim=-1)
    if temperature == 0:
        tokens_B1 = logprobs_BV.argmax(dim=-1, keepdim=True)
    else:
        cumulative_BV = logprobs_BV.exp().cumsum(dim=-1, dtype=torch.float64)
        chance_B1 = cumulative_BV.new_tensor([[Random(key).random()] for key in keys])
        tokens_B1 = torch.searchsorted(cumulative_BV, chance_B1 * cumulative_BV[:, -1:], right=True)
        tokens_B1 = tokens_B1.clamp(max=logits_BV.shape[-1] - 1)
    return tokens_B1[:, 0].tolist(), logprobs_BV.gather(-1, tokens_B1)[:, 0].tolist()


class FlatSampler:
    """One batch row an episode, with the KV cache kept from turn to turn. Good for one set of weights."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        self._model = model
        self._stop_ids = stop_ids
        self._temperature = temperature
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
            keys = [
                f"{requests[row].seed}/{len(requests[row].context) + len(samples[row].ids)}" for row in live
            ]
            for row, token, logprob in zip(live, *draw(logits_BV, self._temperature, keys), strict=True):
                samples[row].ids.append(token)
                samples[row].logprobs.append(logprob)
                finished = token in self._stop_ids or len(samples[row].ids) == requests[row].max_tokens
                pending[row] = [] if finished else [token]
        return samples

    def _clear(self, slots: list[int]) -> None:
        self._cache = new_cache(self._model)
        self._cached: dict[int, list[int]] = {slot: [] for slot in slots}
        self._mask_BT = torch.zeros(len(slots), 0, dtype=torch.long, device=self._model.device)

    def _keep_rows_for(self, requests: Sequence[Request]) -> None:
        slots = [request.slot for request in requests]
        # Padding between turns would count towards a sliding window, so such models start each turn afresh.
        if not (keeps_every_token(self._cache) and all(map(self._continues, requests))):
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
        ids_BW = self._mask_BT.new_tensor([[0] * (width - len(ids)) + ids for ids in pending])
        mask_BW = self._mask_BT.new_tensor([[0] * (width - len(ids)) + [1] * len(ids) for ids in pending])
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
