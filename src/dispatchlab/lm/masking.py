"""Holding a model to a menu of replies. The sampler and the loss share the one mask that is made here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Allowed = tuple[int, ...]
"""The tokens that may be drawn at one place. Empty, it allows them all."""

_PADDING = -1
_HIDDEN_LOGIT = -1e9
"""Finite, so that its term in the entropy is 0 and not NaN."""


def allowed_next(options: Sequence[Sequence[int]], written: Sequence[int]) -> Allowed:
    """The tokens that keep `written` on the way to one of the options. There are none once it is whole."""
    depth = len(written)
    on_the_way = (each for each in options if len(each) > depth and list(each[:depth]) == list(written))
    return tuple(sorted({each[depth] for each in on_the_way}))


def allowed_tensor(rows: Sequence[Sequence[Allowed]], device: torch.device) -> Tensor:
    """As (rows, places, tokens), padded."""
    places, most = max(map(len, rows)), max(len(each) for row in rows for each in row)
    allowed_BCK = torch.full((len(rows), places, most), _PADDING)
    for number, row in enumerate(rows):
        for place, tokens in enumerate(row):
            allowed_BCK[number, place, : len(tokens)] = torch.tensor(tokens)
    return allowed_BCK.to(device)


def hide_others(logits_NV: Tensor, allowed_NK: Tensor) -> Tensor:
    first_N1 = allowed_NK[:, :1]
    shown_NK = torch.where(allowed_NK == _PADDING, first_N1, allowed_NK).clamp(min=0)
    hidden_NV = (first_N1 != _PADDING).expand_as(logits_NV).scatter(1, shown_NK, False)
    return logits_NV.float().masked_fill(hidden_NV, _HIDDEN_LOGIT)


@dataclass(frozen=True)
class Mask:
    """Of a batch's completions. TRL's fused head can't renormalise, so a masked batch is scored here."""

    allowed_BCK: Tensor
    temperature: float

    def score(
        self, logits_TV: Tensor, tokens_T: Tensor, rows_T: Tensor, columns_T: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log-probs of the tokens at these places, and the entropies there."""
        return self._figures(hide_others(logits_TV, self.allowed_BCK[rows_T, columns_T]), tokens_T)

    def score_shared(
        self, logits_MV: Tensor, which_T: Tensor, tokens_T: Tensor, rows_T: Tensor, columns_T: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same for places that share rows of logits. With menus alone, only their tokens are read."""
        allowed_TK = self.allowed_BCK[rows_T, columns_T]
        drawn_TK = allowed_TK == tokens_T[:, None]
        if not drawn_TK.any(dim=-1).all():
            return self.score(logits_MV[which_T], tokens_T, rows_T, columns_T)
        logits_TK = logits_MV[which_T[:, None], allowed_TK].float()
        return self._figures(
            logits_TK.masked_fill(allowed_TK == _PADDING, _HIDDEN_LOGIT), drawn_TK.int().argmax(dim=-1)
        )

    def _figures(self, logits: Tensor, drawn_T: Tensor) -> tuple[Tensor, Tensor]:
        logprobs = (logits / self.temperature).log_softmax(dim=-1)
        return logprobs.gather(-1, drawn_T[:, None])[:, 0], -(logprobs.exp() * logprobs).sum(dim=-1)

    def score_flat(
        self, model: Any, ids_BT: Tensor, attention_BT: Tensor, rows_a_pass: int | None
    ) -> tuple[Tensor, Tensor]:
        """The same for every place of a padded batch, whose last columns are the completions."""
        rows, width, _ = self.allowed_BCK.shape
        logprobs, entropies = [], []
        for rows_R in torch.arange(rows).split(rows_a_pass or rows):
            inputs = {"input_ids": ids_BT[rows_R], "attention_mask": attention_BT[rows_R], "use_cache": False}
            logits_TV = model(**inputs, logits_to_keep=width + 1).logits[:, :-1].flatten(end_dim=1)
            rows_T, columns_T = torch.cartesian_prod(rows_R, torch.arange(width)).T
            logprobs_T, entropies_T = self.score(
                logits_TV, ids_BT[rows_R, -width:].flatten(), rows_T, columns_T
            )
            logprobs.append(logprobs_T)
            entropies.append(entropies_T)
        return torch.cat(logprobs).view(rows, width), torch.cat(entropies).view(rows, width)
