"""The forward and backward passes over a token tree, for any loss of its tokens' log-probs.

Subtrees are visited depth first. A trunk's keys and values collect the gradients of all that hangs
below it, and then it gets one backward pass. So only one path's activations are held at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from dispatchlab.lm.masking import Mask
from dispatchlab.lm.tree.attention import TreePass, attend_grouped
from dispatchlab.lm.tree.blocked import attend_in_blocks, pays_to_block
from dispatchlab.lm.tree.splitting import NO_LABEL, Subtree
from dispatchlab.lm.tree.trie import TokenTree


@dataclass(frozen=True)
class Scored:
    """The labelled tokens of one pass, once for each rollout that has them."""

    rows_T: Tensor
    columns_T: Tensor
    """Places in the batch's completions."""
    logprobs_T: Tensor
    entropies_T: Tensor


class _SubtreePass(TreePass):
    def __init__(self, tree: TokenTree, device: torch.device, above: Mapping[int, Tensor]) -> None:
        super().__init__(tree, device)
        self._above = above
        self._masks: dict[tuple[int, int], Tensor] = {}
        """By keys and copies. With checkpointing, a pass may need those of both kernels."""
        self.pairs: dict[int, Tensor] = {}
        """By layer, the keys and values from the root on, as (2, heads, nodes, size)."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        pair = torch.cat([key, value])
        if self._above:
            pair = torch.cat([self._above[layer], pair], dim=2)
        self.pairs.setdefault(layer, pair)  # gradient checkpointing comes here a second time
        key, value = pair.split(1)
        if len(self.tree.branches) == 1:
            return self._attend_path(query, key, value, scale)
        if pays_to_block(query):
            return attend_in_blocks(query, key, value, scale, self._mask(query, len(self.tree), copies=1))
        mask = self._mask(query, key.shape[2], copies=query.shape[1] // key.shape[1])
        return attend_grouped(query, key, value, mask, scale)

    def _mask(self, query: Tensor, length: int, copies: int) -> Tensor:
        if (length, copies) not in self._masks:
            self._masks[length, copies] = self._ancestry(query, length).repeat(copies, 1)
        return self._masks[length, copies]

    def _ancestry(self, query: Tensor, length: int) -> Tensor:
        mask_NT = query.new_zeros(len(self.tree), length)
        own_NN = mask_NT[:, -len(self.tree) :].fill_(-torch.inf)
        for branch in self.tree.branches:
            nodes = slice(branch.start, branch.stop)
            if branch.parent is not None:
                own_NN[nodes] = own_NN[branch.parent]
            own_NN[nodes, nodes].triu_(1)
        return mask_NT


def traverse(
    model: Any,
    subtrees: Sequence[Subtree],
    device: torch.device,
    loss_of: Callable[[Scored], Tensor | None],
    mask: Mask | None = None,
    above: Mapping[int, Tensor] = MappingProxyType({}),
) -> int:
    """Run each pass, and its backward pass if `loss_of` gives a loss. Return the tokens computed."""
    computed = 0
    for subtree in subtrees:
        forward, scored = _score(model, subtree, device, mask, above)
        loss = loss_of(scored)
        trunk = forward.pairs if subtree.below else {}
        leaves = {layer: pair.detach().requires_grad_(pair.requires_grad) for layer, pair in trunk.items()}
        computed += len(forward.tree) + traverse(model, subtree.below, device, loss_of, mask, leaves)
        if loss is not None:
            reached = {layer: leaf.grad for layer, leaf in leaves.items() if leaf.grad is not None}
            torch.autograd.backward([loss, *map(trunk.__getitem__, reached)], [None, *reached.values()])
            del reached
        del forward, scored, loss, trunk, leaves  # before the next pass needs the room
    return computed


def _score(
    model: Any, subtree: Subtree, device: torch.device, mask: Mask | None, above: Mapping[int, Tensor]
) -> tuple[_SubtreePass, Scored]:
    tree, label_of, places = TokenTree(), {}, []
    for row in subtree.rows:
        tokens, labels = zip(*row.steps[: subtree.stop], strict=True)
        for depth, node in enumerate(tree.add(tokens, subtree.start, tags=labels), start=subtree.start):
            label_of[node] = labels[depth]
            if labels[depth] != NO_LABEL:
                places.append((row.index, depth + 1 - row.prompt_length, node))
    forward = _SubtreePass(tree, device, above)
    labels_1N = torch.tensor([list(label_of.values())], device=device)
    rows_T, columns_T, nodes_T = torch.tensor(places, dtype=torch.long, device=device).reshape(-1, 3).T
    if mask is not None:
        # The first node too, since a trunk may have no label and a head needs some input.
        kept_M, which_T = pad(nodes_T, (0, 1)).unique(return_inverse=True)
        logits_MV = model(**forward.inputs(), logits_to_keep=kept_M).logits[0]
        figures = mask.score_shared(logits_MV, which_T[:-1], labels_1N[0, nodes_T], rows_T, columns_T)
        return forward, Scored(rows_T, columns_T, *figures)
    # TRL's fused head computes logits only where there is a label.
    output = model(**forward.inputs(), shift_labels=labels_1N, fused_lm_head=True)
    return forward, Scored(rows_T, columns_T, output.log_probs[0, nodes_T], output.entropy[0, nodes_T])
