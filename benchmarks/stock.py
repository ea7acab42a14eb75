"""The baseline of `step.py`: TRL's own trainer on a plain PEFT model, sampling with `generate`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, GenerationConfig

from dispatchlab.lm.sampling import Request, Sample, decoding, draw

SETTINGS = (
    "GRPOTrainer, PEFT and SDPA as shipped; one batched generate a turn, its KV cache kept from turn to turn "
    "and ended episodes dropped; no gradient checkpointing"
)


class GenerateSampler:
    """It draws with our samplers' seeds, so that both sides play the same episodes, up to rounding."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float) -> None:
        self._model, self._stop_ids, self._temperature = model, stop_ids, temperature
        self._cache = DynamicCache(config=model.config)
        self._rows: dict[int, tuple[list[int], list[int]]] = {}
        """By slot, the padded ids so far and their mask."""

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        self._add_contexts(requests)
        ids_BT, mask_BT = torch.tensor(list(self._rows.values()), device=self._model.device).unbind(1)
        samples = [Sample() for _ in requests]

        def choose(_: Tensor, logits_BV: Tensor) -> Tensor:
            pairs = list(zip(requests, samples, strict=True))
            chances = [[request.chance(len(request.context) + len(sample.ids))] for request, sample in pairs]
            drawn = draw(logits_BV, self._temperature, chances)
            for (request, sample), ((token, logprob),) in zip(pairs, drawn, strict=True):
                if not sample.finished:
                    sample.append(token, logprob, request, self._stop_ids)
            tokens_B1 = ids_BT.new_tensor([sample.ids[-1:] for sample in samples])
            return torch.zeros_like(logits_BV).scatter_(1, tokens_B1, 1.0)

        settings = GenerationConfig(
            do_sample=False,
            repetition_penalty=1.0,
            max_new_tokens=max(request.max_tokens for request in requests),
            eos_token_id=sorted(self._stop_ids),
            pad_token_id=min(self._stop_ids),
        )
        with decoding(self._model):
            self._model.generate(
                input_ids=ids_BT,
                attention_mask=mask_BT,
                past_key_values=self._cache,
                generation_config=settings,
                logits_processor=[choose],
            )
        width = self._cache.get_seq_length() + 1 - ids_BT.shape[1]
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
            ids += [*[0] * (width - len(new)), *new]
            mask += [0] * (width - len(new)) + [1] * len(new)
