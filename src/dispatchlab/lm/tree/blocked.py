"""Causal attention as plain matrix products, a block of queries at a time.

In bf16 on a CPU, torch's fused kernel is slow beside a matrix product.
A block's scores fit in the cache, and are computed again for the backward pass, so memory stays linear.
Each head of the keys goes by itself, since a batched product copies its slices of them. `G` counts the heads
of the queries that share one, and `R` is a block's nodes times those.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

_BLOCK = 128
_FEWEST_QUERIES = 16


def pays_to_block(query: Tensor) -> bool:
    if _has_amx() and not torch.is_grad_enabled():  # there, only the fused kernel's backward pass is slow
        return False
    return query.is_cpu and query.dtype == torch.bfloat16 and query.shape[2] >= _FEWEST_QUERIES


@cache
def _has_amx() -> bool:
    return bool(torch.cpu._is_amx_tile_supported())


def attend_in_blocks(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None, mask_NN: Tensor | None = None
) -> Tensor:
    """All are (rows, heads, nodes, size), and the queries belong to the last keys.

    `mask_NN` is added to the scores among those, and must hide at least what comes later.
    """
    rows, heads, width, size = query.shape
    # Node by node, so that a block of nodes is one slice.
    folded = query.reshape(rows * key.shape[1], -1, width, size).transpose(1, 2).contiguous()
    by_head = zip(folded * (scale or size**-0.5), key.flatten(0, 1), value.flatten(0, 1), strict=True)
    with torch.autocast("cpu", enabled=False):
        outputs = [_Blocked.apply(*each, mask_NN) for each in by_head]  # type: ignore[no-untyped-call]
    return torch.stack(outputs).transpose(1, 2).reshape(rows, heads, width, -1)


class _Blocked(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, query_NGD: Tensor, key_TD: Tensor, value_TD: Tensor, mask_NN: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(query_NGD, key_TD, value_TD, mask_NN)
        blocks = [odds_RT @ value_TD[: odds_RT.shape[1]] for _, odds_RT in _odds(query_NGD, key_TD, mask_NN)]
        return torch.cat(blocks).view(*query_NGD.shape[:2], -1)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query_NGD, key_TD, value_TD, mask_NN = ctx.saved_tensors
        by_output, by_query = upstream[0].contiguous(), []
        by_key, by_value = (torch.zeros(each.shape, dtype=torch.float32) for each in (key_TD, value_TD))
        for nodes, odds_RT in _odds(query_NGD, key_TD, mask_NN):
            seen, by_block_RD = slice(odds_RT.shape[1]), by_output[nodes].flatten(0, 1)
            by_odds_RT = by_block_RD @ value_TD[seen].T
            by_scores_RT = torch.ops.aten._softmax_backward_data(by_odds_RT, odds_RT, -1, odds_RT.dtype)
            by_query.append(by_scores_RT @ key_TD[seen])
            by_key[seen] += by_scores_RT.T @ query_NGD[nodes].flatten(0, 1)
            by_value[seen] += odds_RT.T @ by_block_RD
        return torch.cat(by_query).view_as(query_NGD), by_key.to(key_TD), by_value.to(value_TD), None


def _odds(query_NGD: Tensor, key_TD: Tensor, mask_NN: Tensor | None) -> Iterator[tuple[slice, Tensor]]:
    """Each block of nodes, with its attention to the keys up to its end."""
    (width, group, _), length = query_NGD.shape, len(key_TD)
    earlier = length - width
    # Each new shape costs a compiled kernel, so blocks end at the same keys in every pass.
    ends = [end - earlier for end in range(_BLOCK, length, _BLOCK) if end > earlier and width > _BLOCK]
    for start, stop in pairwise([0, *ends, width]):
        scores_RT = query_NGD[start:stop].flatten(0, 1) @ key_TD[: earlier + stop].T
        hidden = _later(stop - start, key_TD.dtype) if mask_NN is None else mask_NN[start:stop, :stop]
        scores_RT.unflatten(0, (-1, group))[..., -hidden.shape[1] :].add_(hidden[:, None])
        yield slice(start, stop), scores_RT.softmax(dim=-1)


@cache
def _later(width: int, dtype: torch.dtype) -> Tensor:
    return torch.full((width, width), -torch.inf, dtype=dtype).triu_(1)
