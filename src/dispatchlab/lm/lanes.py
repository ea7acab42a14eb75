"""The sampler's KV cache: a lane for each episode.

A shared node is computed once and copied into each lane that runs through it. That takes a flat batch's
memory, but attention then reads a path in place, where gathering it would cost more than the weights do.
A wrong guess is simply written over.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from dispatchlab.lm.attention import TreePass, attend_grouped
from dispatchlab.lm.tree import TokenTree

_SPARE_TOKENS = 256
_MOST_PADDED_WIDTH = 128


class Lanes:
    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}

    def with_room(self, layer: int, lanes: int, length: int, like: Tensor) -> Tensor:
        """The layer's keys and values, as (2, lanes, heads, positions, size)."""
        old = self._layers.get(layer, like.new_empty(2, 0, like.shape[1], 0, like.shape[3]))
        _, old_lanes, heads, old_length, size = old.shape
        if lanes <= old_lanes and length <= old_length:
            return old
        length = max(length + max(length // 4, _SPARE_TOKENS), old_length)
        # Zeros, because a mask doesn't hide a NaN.
        new = self._layers[layer] = old.new_zeros(2, max(lanes, old_lanes), heads, length, size)
        new[:, :old_lanes, :, :old_length] = old
        return new


def pads_queries(device: torch.device) -> bool:
    """A GPU pays for each kernel that it starts, and a CPU for each query."""
    return device.type != "cpu"


class LanePass(TreePass):
    def __init__(self, tree: TokenTree, device: torch.device, lanes: Lanes, lane_of: Sequence[int]) -> None:
        """`lane_of` has the lane of each of the tree's sequences."""
        super().__init__(tree, device)
        self._lanes, self._lane_of = lanes, lane_of
        self._lane_count, self._length = max(lane_of) + 1, max(tree.depths) + 1
        writes = [
            (lane, tree.depths[node], node, place)
            for lane, nodes in zip(lane_of, tree.sequences, strict=True)
            for place, node in enumerate(nodes)
        ]
        self._lanes_W, self._depths_W, self._nodes_W, places_W = torch.tensor(writes, device=device).T
        self._queries_LQ: Tensor | None = None
        self._mask: Tensor | None = None
        if pads_queries(device) and (width := max(map(len, tree.sequences))) <= _MOST_PADDED_WIDTH:
            self._queries_LQ = places_W.new_zeros(self._lane_count, width)
            self._queries_LQ[self._lanes_W, places_W] = self._nodes_W
            homes = {node: (lane, place) for lane, _, node, place in writes}
            self._homes_2N = torch.tensor([homes[node] for node in range(len(tree))], device=device).T

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        stored = self._lanes.with_room(layer, self._lane_count, self._length, key)
        nodes_N2HD = torch.cat([key, value]).permute(2, 0, 1, 3)
        stored[:, self._lanes_W, :, self._depths_W] = nodes_N2HD[self._nodes_W]
        if self._queries_LQ is not None:
            return self._attend_all_lanes(query, self._queries_LQ, stored, scale)
        outputs = []
        for branch in self.tree.branches:
            lane, length = self._lane_of[branch.sequence], self.tree.depths[branch.stop - 1] + 1
            keys, values = stored[:, lane : lane + 1, :, :length]
            outputs.append(self._attend_path(query[:, :, branch.start : branch.stop], keys, values, scale))
        return torch.cat(outputs, dim=2)

    def _attend_all_lanes(
        self, query: Tensor, queries_LQ: Tensor, stored: Tensor, scale: float | None
    ) -> Tensor:
        keys, values = stored[:, : self._lane_count, :, : self._length]
        if self._mask is None:
            visible_LQT = torch.arange(self._length, device=query.device) <= self._depths_N[queries_LQ, None]
            hidden_LQT = query.new_zeros(visible_LQT.shape).masked_fill_(~visible_LQT, -torch.inf)
            self._mask = hidden_LQT.repeat(1, query.shape[1] // keys.shape[1], 1)[:, None]
        output = attend_grouped(query[0, :, queries_LQ].transpose(0, 1), keys, values, self._mask, scale)
        return output[self._homes_2N[0], :, self._homes_2N[1]].transpose(0, 1)[None]
