"""Attention over a token tree, one branch at a time, so that no mask spans the whole tree."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.cache_utils import DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from dispatchlab.lm.tree import TokenTree

_NAME = "dispatchlab_sdpa"


class CellStore:
    """The keys and values of a tree's nodes, by layer and cell, kept from one pass to the next."""

    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}

    def write(self, layer: int, cells_N: Tensor, size: int, pairs_NPHD: Tensor) -> Tensor:
        stored = self._layers.get(layer)
        if stored is None or len(stored) < size:
            self._layers[layer] = pairs_NPHD.new_empty(size + size // 2, *pairs_NPHD.shape[1:])
            if stored is not None:
                self._layers[layer][: len(stored)] = stored
        return self._layers[layer].index_copy_(0, cells_N, pairs_NPHD)


class TreePass:
    """One forward pass over a tree. Without a store, its cells must be its nodes' own places in the row."""

    def __init__(self, tree: TokenTree, device: torch.device, store: CellStore | None = None) -> None:
        self._tree, self._store = tree, store
        self._size = max(tree.cells) + 1
        paths = [branch.path for branch in tree.branches]
        # One copy to the device for all the indices.
        parts = [tree.tokens, tree.depths, tree.cells, *paths]
        joined = torch.tensor([index for part in parts for index in part], device=device)
        self._tokens_N, self._depths_N, self._cells_N, *self._paths = joined.split(list(map(len, parts)))
        self._masks: dict[tuple[int, int], Tensor] = {}
        self.layers_run = 0

    def inputs(self) -> dict[str, Any]:
        """The arguments for the model's forward."""
        return {
            "input_ids": self._tokens_N[None],
            "position_ids": self._depths_N[None],
            # transformers passes a 4D mask on untouched, and so builds none of its own.
            "attention_mask": torch.ones(1, 1, 1, 1, dtype=torch.bool, device=self._tokens_N.device),
            "use_cache": False,
            "tree_pass": self,
        }

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        self.layers_run += 1
        pairs_NPHD = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1).to(key.dtype)], dim=1)
        if self._store is not None:
            pairs_NPHD = self._store.write(layer, self._cells_N, self._size, pairs_NPHD)
        widths = [branch.stop - branch.start for branch in self._tree.branches]
        outputs = [
            self._attend_branch(queries, pairs_NPHD.index_select(0, path), scale)
            for queries, path in zip(query.split(widths, dim=2), self._paths, strict=True)
        ]
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1)

    def _attend_branch(self, query: Tensor, path_TPHD: Tensor, scale: float | None) -> Tensor:
        """The queries are the last of the path's tokens."""
        key, value = path_TPHD.permute(1, 2, 0, 3)[:, None]
        width, length, group = query.shape[2], key.shape[2], query.shape[1] // key.shape[1]
        if 2 * width >= length:
            # Blank queries for the ancestors make it plain causal attention, which needs no mask.
            key, value = (each.repeat_interleave(group, dim=1) for each in (key, value))
            padded = pad(query, (0, 0, length - width, 0))
            return scaled_dot_product_attention(padded, key, value, is_causal=True, scale=scale)[
                :, :, -width:
            ]
        if width > 1 and (width, length) not in self._masks:
            hidden = query.new_full((width, length), -torch.inf).triu(length - width + 1)
            self._masks[width, length] = hidden.repeat(group, 1)
        return _grouped(query, key, value, self._masks.get((width, length)), scale)


def _grouped(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """Stock attention copies a shared key for each of its query heads. Here those heads become rows."""
    rows, heads, width, size = query.shape
    folded = query.reshape(rows, key.shape[1], -1, size)
    return scaled_dot_product_attention(folded, key, value, mask, scale=scale).reshape(rows, heads, width, -1)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    tree_pass: TreePass | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if tree_pass is not None:
        return tree_pass.attend(module.layer_idx, query, key, value, kwargs.get("scaling")), None
    if query.shape[2] == 1 and not module.training and kwargs.get("position_bias") is None:
        return _grouped(query, key, value, attention_mask, kwargs.get("scaling")).transpose(1, 2), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, sdpa_mask)


def install_attention(model: Any) -> bool:
    """Give the model our attention, if it takes any. Outside a tree, that computes what SDPA does."""
    if model.config._attn_implementation == "sdpa" and model.is_backend_compatible():
        model.config._attn_implementation = _NAME
    return bool(model.config._attn_implementation == _NAME)


def takes_tree(model: Any, say: Callable[[str], None]) -> bool:
    """Whether the model can run on a token tree. If it can't, `say` is told why."""
    if obstacle := _obstacle(model):
        say(f"The token tree can't serve this model, since {obstacle}. Using flat batches.")
    return obstacle is None


def _obstacle(model: Any) -> str | None:
    if any(type(layer) is not DynamicLayer for layer in DynamicCache(config=model.config).layers):
        return "it has sliding windows or recurrent layers"
    rope = str(getattr(model.config, "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:
        return "its position encoding changes with the length of the batch"
    if not install_attention(model):
        return "its attention can't be replaced"
    tree = TokenTree()
    tree.add([0])
    probe = TreePass(tree, model.device)
    try:
        with torch.no_grad():
            model(**probe.inputs())
    except (RuntimeError, TypeError):
        return "its attention has an unusual shape"
    return (
        None
        if probe.layers_run == model.config.num_hidden_layers
        else "some of its layers don't see the tree"
    )
