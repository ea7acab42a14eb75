"""The sampler's KV cache: a row for each episode.

A shared node is computed once and copied into each row that runs through it. That takes a flat batch's
memory, but attention then reads a path in place, where gathering it would cost more than the weights do.
A rejected draft is simply written over.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from dispatchlab.lm.tree.attention import TreePass, attend_grouped
from dispatchlab.lm.tree.merged import Heads
from dispatchlab.lm.tree.trie import TokenTree

_SPARE_TOKENS = 256
_MOST_PADDED_WIDTH = 128


class KvCache:
    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}
        self._windows: dict[tuple[int, int, int], tuple[Tensor, ...]] = {}

    @property
    def rows(self) -> int:
        return self._layers[0].shape[1] if self._layers else 0

    def window(self, layer: int, rows: int, length: int, like: Tensor) -> tuple[Tensor, ...]:
        """The layer's store, and the keys and the values of its first rows and positions."""
        if (layer, rows, length) not in self._windows:
            stored = self.with_room(layer, rows, length, like)
            self._windows[layer, rows, length] = stored, *stored[:, :rows, :, :length]
        return self._windows[layer, rows, length]

    def with_room(self, layer: int, rows: int, length: int, like: Tensor) -> Tensor:
        """The layer's keys and values, as (2, rows, heads, positions, size)."""
        old = self._layers.get(layer, like.new_empty(2, 0, like.shape[1], 0, like.shape[3]))
        _, old_rows, heads, old_length, size = old.shape
        if rows <= old_rows and length <= old_length:
            return old
        length = length + max(length // 4, _SPARE_TOKENS) if length > old_length else old_length
        # Zeros, because a mask doesn't hide a NaN.
        new = self._layers[layer] = old.new_zeros(2, max(rows, old_rows), heads, length, size)
        new[:, :old_rows, :, :old_length] = old
        self._windows = {key: each for key, each in self._windows.items() if key[0] != layer}
        return new

    def copy_row(self, source: int, row: int, positions: slice) -> None:
        for layer, old in self._layers.items():
            stored = self.with_room(layer, row + 1, 0, old[0])
            stored[:, row, :, positions] = stored[:, source, :, positions]


def pads_queries(device: torch.device) -> bool:
    """A GPU pays for each kernel that it starts, and a CPU for each query."""
    return device.type != "cpu"


class CachedPass(TreePass):
    def __init__(self, tree: TokenTree, device: torch.device, cache: KvCache, row_of: Sequence[int]) -> None:
        """`row_of` has the row of each of the tree's sequences."""
        super().__init__(tree, device)
        self._cache, self._row_of = cache, row_of
        self._row_count, self._length = max(row_of) + 1, max(tree.depths) + 1
        writes = [
            (row, tree.depths[node], node, place)
            for row, nodes in zip(row_of, tree.sequences, strict=True)
            for place, node in enumerate(nodes)
        ]
        self._rows_W, self._depths_W, self._nodes_W, places_W = torch.tensor(writes, device=device).T
        self._queries_RQ: Tensor | None = None
        self._mask: Tensor | None = None
        if pads_queries(device) and (width := max(map(len, tree.sequences))) <= _MOST_PADDED_WIDTH:
            self._queries_RQ = places_W.new_zeros(self._row_count, width)
            self._queries_RQ[self._rows_W, places_W] = self._nodes_W
            homes = {node: (row, place) for row, _, node, place in writes}
            self._homes_2N = torch.tensor([homes[node] for node in range(len(tree))], device=device).T

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        stored = self._cache.with_room(layer, self._row_count, self._length, key)
        nodes_N2HD = torch.cat([key, value]).permute(2, 0, 1, 3)
        stored[:, self._rows_W, :, self._depths_W] = nodes_N2HD[self._nodes_W]
        if self._queries_RQ is not None:
            return self._attend_all_rows(query, self._queries_RQ, stored, scale)
        outputs = []
        for branch in self.tree.branches:
            row, length = self._row_of[branch.sequence], self.tree.depths[branch.stop - 1] + 1
            keys, values = stored[:, row : row + 1, :, :length]
            outputs.append(self._attend_path(query[:, :, branch.start : branch.stop], keys, values, scale))
        return torch.cat(outputs, dim=2)

    def mix(self, layer: int, heads_NXD: Tensor, heads: Heads) -> Tensor:
        query, key, value = heads_NXD.transpose(0, 1)[None].split(
            [heads.queries, heads.keys, heads.keys], dim=1
        )
        return self.attend(layer, query, key, value, heads.scale)[0].transpose(0, 1).flatten(1)

    def _attend_all_rows(
        self, query: Tensor, queries_RQ: Tensor, stored: Tensor, scale: float | None
    ) -> Tensor:
        keys, values = stored[:, : self._row_count, :, : self._length]
        if self._mask is None:
            visible_RQT = torch.arange(self._length, device=query.device) <= self.depths_N[queries_RQ, None]
            hidden_RQT = query.new_zeros(visible_RQT.shape).masked_fill_(~visible_RQT, -torch.inf)
            self._mask = hidden_RQT.repeat(1, query.shape[1] // keys.shape[1], 1)[:, None]
        output = attend_grouped(query[0, :, queries_RQ].transpose(0, 1), keys, values, self._mask, scale)
        return output[self._homes_2N[0], :, self._homes_2N[1]].transpose(0, 1)[None]
