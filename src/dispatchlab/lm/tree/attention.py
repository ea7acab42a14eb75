"""Running a transformers model on a token tree, by standing in for its attention."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.cache_utils import DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from dispatchlab.lm.hardware import falls_to_math_kernel
from dispatchlab.lm.tree.blocked import attend_in_blocks, pays_to_block
from dispatchlab.lm.tree.trie import TokenTree

_NAME = "dispatchlab_sdpa"


class TreePass(ABC):
    """One forward pass over a tree. A subclass knows where the keys of earlier passes are."""

    def __init__(self, tree: TokenTree, device: torch.device) -> None:
        self.tree = tree
        self.tokens_N, self.depths_N = torch.tensor([tree.tokens, tree.depths], device=device)
        self._causal_masks: dict[tuple[int, int], Tensor] = {}

    def inputs(self) -> dict[str, Any]:
        """The arguments for the model's forward."""
        return {
            "input_ids": self.tokens_N[None],
            "position_ids": self.depths_N[None],
            # transformers passes a 4D mask on untouched, and so builds none of its own.
            "attention_mask": torch.ones(1, 1, 1, 1, dtype=torch.bool, device=self.tokens_N.device),
            "use_cache": False,
            "tree_pass": self,
        }

    @abstractmethod
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """The arguments hold this pass's nodes. They and the result are (1, heads, nodes, size)."""

    def _attend_path(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """For queries that are the last tokens of one path from the root."""
        width, length, group = query.shape[2], key.shape[2], query.shape[1] // key.shape[1]
        if pays_to_block(query):
            return attend_in_blocks(query, key, value, scale)
        if 3 * width >= 2 * length:
            # Blank queries for the ancestors make it plain causal attention, which needs no mask.
            padded = pad(query, (0, 0, length - width, 0)) if width < length else query
            if not query.is_cpu:  # without flash, as on a T4, shared heads would get the quadratic kernel
                key, value = key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)
            output = scaled_dot_product_attention(
                padded, key, value, is_causal=True, scale=scale, enable_gqa=key.shape[1] < query.shape[1]
            )
            return output[:, :, -width:]
        if width > 1 and (width, length) not in self._causal_masks:
            hidden = query.new_full((width, length), -torch.inf).triu_(length - width + 1)
            self._causal_masks[width, length] = hidden.repeat(group, 1)
        return attend_grouped(query, key, value, self._causal_masks.get((width, length)), scale)


def attend_grouped(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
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
        query, key = query.to(value.dtype), key.to(value.dtype)  # autocast leaves rotated ones in fp32
        output = tree_pass.attend(module.layer_idx, query, key, value, kwargs.get("scaling"))
        return output.transpose(1, 2).contiguous(), None
    heads_alike = kwargs.get("position_bias") is None and (
        attention_mask is None or attention_mask.shape[1] == 1
    )
    if query.shape[2] == 1 and not module.training and heads_alike:
        return attend_grouped(query, key, value, attention_mask, kwargs.get("scaling")).transpose(1, 2), None
    if pays_to_block(value) and _plainly_causal(module, query, key, attention_mask, kwargs):
        query, key = query.to(value.dtype), key.to(value.dtype)
        return attend_in_blocks(query, key, value, kwargs.get("scaling")).transpose(1, 2).contiguous(), None
    if attention_mask is None and falls_to_math_kernel(value):  # with a mask, transformers repeats them
        key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], dim=1) for each in (key, value))
        module = SimpleNamespace(is_causal=getattr(module, "is_causal", True))  # which shares no heads
    return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)


def _plainly_causal(
    module: Any, query: Tensor, key: Tensor, mask: Tensor | None, options: dict[str, Any]
) -> bool:
    """As a warm start's unpadded episode is."""
    causal = getattr(module, "is_causal", True) and options.get("is_causal") is not False
    extras = options.get("dropout") or options.get("position_bias") is not None
    return causal and mask is None and query.shape[2] == key.shape[2] and not extras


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


class _Probe(TreePass):
    layers_run = 0

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        self.layers_run += 1
        key, value = torch.stack([key, value])  # the cache holds them side by side
        return self._attend_path(query, key, value, scale)


def _obstacle(model: Any) -> str | None:
    if any(type(layer) is not DynamicLayer for layer in DynamicCache(config=model.config).layers):
        return "it has sliding windows or recurrent layers"
    rope = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:
        return "its position encoding changes with the length of the batch"
    if not install_attention(model):
        return "its attention can't be replaced"
    tree = TokenTree()
    tree.add([0])
    probe = _Probe(tree, model.device)
    try:
        with torch.no_grad():
            model(**probe.inputs())
    except (RuntimeError, TypeError):
        return "its attention has an unusual shape"
    return (
        None
        if probe.layers_run == model.config.get_text_config().num_hidden_layers
        else "some of its layers don't see the tree"
    )
