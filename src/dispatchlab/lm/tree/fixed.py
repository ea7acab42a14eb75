"""A sampling pass for a GPU, which pays for each operation that it starts and for each new shape.

The nodes are padded to one of a few counts. Their queries go into a grid with a row for each episode, and
attend to a stretch of the cache whose length is a power of two. Padding repeats what is already there.
`W` counts the cache's writes, `G` the heads of the keys, and `Q` a row's queries to one of those.
"""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from dispatchlab.lm.tree.kv_cache import KvCache
from dispatchlab.lm.tree.merged import Heads
from dispatchlab.lm.tree.trie import TokenTree

WIDEST = 128
"""The most nodes that one episode may have in a pass."""
_FEWEST_NODES = 8
_SHORTEST = 1024


class _Indices(NamedTuple):
    """Made once a pass, so that each move of data in a layer is one operation."""

    queries_RGQ: tuple[Tensor, Tensor]
    pairs_2WG: tuple[Tensor, Tensor]
    places_2WG: tuple[Tensor, ...]
    outputs_NH: tuple[Tensor, ...]
    mask_R1QT: Tensor


class FixedPass:
    def __init__(
        self, tree: TokenTree, cache: KvCache, row_of: Sequence[int], heads: Heads, like: Tensor
    ) -> None:
        """`row_of` has the row of each of the tree's sequences, and `like` the model's type and device."""
        count = _padded(len(tree), _FEWEST_NODES, 4)
        self._cache, self._like = cache, like.new_empty(0, heads.keys, 0, heads.size)
        self._rows = _padded(max(cache.rows, *(row + 1 for row in row_of)), 1, 2)
        self._length, width = _padded(max(tree.depths) + 1, _SHORTEST, 2), min(count, WIDEST)
        writes = [
            (row, place, node)
            for row, nodes in zip(row_of, tree.sequences, strict=True)
            for place, node in enumerate(nodes)
        ]
        homes = {node: (row, place) for row, place, node in writes}
        nodes = [(tree.tokens[node], tree.depths[node], *homes[node]) for node in range(len(tree))]
        self.tokens_N, self.depths_N, rows_N, places_N = _columns(nodes, count, like.device)
        rows_W, places_W, nodes_W = _columns(writes, self._rows * width, like.device)

        group = heads.queries // heads.keys
        every = torch.arange(
            max(self._length, heads.queries + 2 * heads.keys, width * group), device=like.device
        )
        query_heads, pair_heads, _ = every.tensor_split([heads.queries, heads.queries + 2 * heads.keys])
        nodes_RQ = nodes_W.new_zeros(self._rows, width).index_put_((rows_W, places_W), nodes_W)
        nodes_R1Q = nodes_RQ.repeat(1, group)[:, None]
        nodes_W1 = nodes_W[:, None]
        later_R1QT = every[: self._length] > self.depths_N[nodes_R1Q[..., None]]
        self._at = _Indices(
            (nodes_R1Q, query_heads.view(heads.keys, group).repeat_interleave(width, dim=1)),
            (nodes_W1, pair_heads.view(2, 1, heads.keys)),
            (every[:2].view(2, 1, 1), rows_W[:, None], every[: heads.keys], self.depths_N[nodes_W1]),
            (rows_N[:, None], query_heads // group, query_heads % group * width + places_N[:, None]),
            like.new_zeros(later_R1QT.shape).masked_fill_(later_R1QT, -torch.inf),
        )

    def mix(self, layer: int, heads_NXD: Tensor, heads: Heads) -> Tensor:
        at, (stored, keys, values) = self._at, self._cache.window(layer, self._rows, self._length, self._like)
        stored[at.places_2WG] = heads_NXD[at.pairs_2WG]
        query = heads_NXD[at.queries_RGQ]
        output = scaled_dot_product_attention(query, keys, values, at.mask_R1QT, scale=heads.scale)
        return output[at.outputs_NH].flatten(1)


def _padded(count: int, least: int, factor: int) -> int:
    return least if count <= least else _padded(count, least * factor, factor)


def _columns(rows: Sequence[Sequence[int]], count: int, device: torch.device) -> tuple[Tensor, ...]:
    """Of the rows, repeated until there are `count`."""
    return torch.tensor(list(islice(cycle(rows), count)), device=device).unbind(1)
