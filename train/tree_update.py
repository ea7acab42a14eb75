"""The GRPO loss and its gradient on token trees. Both equal those of TRL's flat batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dispatchlab.lm.attention import TreePass
from dispatchlab.lm.tree import TokenTree

_NO_LABEL = -100


@dataclass(frozen=True)
class Row:
    """One rollout, without its padding."""

    index: int
    ids: list[int]
    trained: list[int]
    """The positions of the sampled tokens."""


class PackedRows:
    """Rollouts in one tree. Two share a node only if they also share its label, so each node has one."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.tree = TokenTree()
        self._labels: dict[int, int] = {}
        self._nodes: list[int] = []
        for row in rows:
            labels = [_NO_LABEL] * row.trained[-1]
            for position in row.trained:
                labels[position - 1] = row.ids[position]
            nodes = self.tree.add(row.ids[: len(labels)], tags=labels)
            self._labels.update(zip(nodes, labels, strict=True))
            self._nodes += [nodes[position - 1] for position in row.trained]

    def logprobs_and_entropies(self, model: Any, device: torch.device) -> tuple[Tensor, Tensor]:
        """For each sampled token of each row, in order. TRL's fused head computes no logits elsewhere."""
        labels_1N = torch.tensor([[self._labels[node] for node in range(len(self.tree))]], device=device)
        output = model(**TreePass(self.tree, device).inputs(), shift_labels=labels_1N, fused_lm_head=True)
        nodes_T = torch.tensor(self._nodes, device=device)
        return output.log_probs[0, nodes_T], output.entropy[0, nodes_T]


def pack(rows: Sequence[Row], most_tokens: int) -> Iterator[PackedRows]:
    """Trees of at most `most_tokens`, but for a single longer row. Sorting puts rows that share together."""
    together: list[Row] = []
    for row in sorted(rows, key=lambda row: row.ids):
        if together and len(PackedRows([*together, row]).tree) > most_tokens:
            yield PackedRows(together)
            together = []
        together.append(row)
    yield PackedRows(together)


def token_losses(
    logprobs_T: Tensor, advantages_T: Tensor, reference_T: Tensor, beta: float
) -> tuple[Tensor, Tensor]:
    """Each token's loss and KL. A batch is trained on once, so the ratio is 1 and is never clipped."""
    ratio_T = (logprobs_T - logprobs_T.detach()).exp()
    gap_T = reference_T - logprobs_T
    kl_T = (gap_T.exp() - gap_T - 1) * ratio_T
    return -ratio_T * advantages_T + (beta * kl_T if beta else 0), kl_T
