"""Cutting a batch's token tree into forward passes that fit in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, groupby, pairwise

from torch import Tensor

from dispatchlab.lm.tree.trie import shared_length

NO_LABEL = -100
_SHORTEST_TRUNK = 32
"""Fewer shared tokens are quicker to compute twice than to give a pass of their own."""


@dataclass(frozen=True)
class Row:
    """One rollout, without its padding, up to the token that predicts its last label."""

    steps: list[tuple[int, int]]
    """Each token with its label. Rollouts share a node only if they share both, so a node has one label."""
    index: int
    prompt_length: int


def rows_of(ids_BT: Tensor, mask_BT: Tensor, labelled_BC: Tensor) -> list[Row]:
    """The rows of a padded batch that have any label. The completions are its last `C` columns."""
    rows, prompt_width = [], ids_BT.shape[1] - labelled_BC.shape[1]
    columns = zip(ids_BT.tolist(), mask_BT.tolist(), labelled_BC.tolist(), strict=True)
    for index, (ids, mask, labelled) in enumerate(columns):
        prompt, completion = list(compress(ids[:prompt_width], mask)), ids[prompt_width:]
        labels = [NO_LABEL] * (len(prompt) - 1)
        labels += [token if wanted else NO_LABEL for token, wanted in zip(completion, labelled, strict=True)]
        while labels and labels[-1] == NO_LABEL:
            labels.pop()
        if labels:
            rows.append(Row(list(zip(prompt + completion, labels, strict=False)), index, len(prompt)))
    return rows


@dataclass(frozen=True)
class Subtree:
    """One pass, over the rows' tokens from `start` to `stop`. With subtrees `below`, it is a single path."""

    rows: Sequence[Row]
    start: int
    stop: int | None = None
    below: Sequence["Subtree"] = ()


def split(rows: Sequence[Row], most_tokens: int) -> list[Subtree]:
    """Subtrees that hold `most_tokens` with the trunks above them, or a longer rollout and half of that."""
    longest = max((len(row.steps) for row in rows), default=0)
    # With no room to spare, each short branch of a long prompt would take a pass of its own.
    most_held = longest + most_tokens // 2 if longest > most_tokens else most_tokens

    def fits(rows: Sequence[Row], start: int) -> bool:
        """A pass that branches needs a mask, with a row for each of its own nodes."""
        size = _size(rows)
        return size == len(rows[-1].steps) or size <= min(most_held, start + most_tokens)

    return _split(sorted(rows, key=lambda row: row.steps), 0, fits)


def _split(rows: Sequence[Row], start: int, fits: Callable[[Sequence[Row], int], bool]) -> list[Subtree]:
    if not (rows := [row for row in rows if len(row.steps) > start]):
        return []
    if fits(rows, start):
        return [Subtree(rows, start)]
    fork = _shared(rows[0], rows[-1])
    stop = fork if fork - start >= _SHORTEST_TRUNK else start
    parts: list[list[Row]] = []
    for _, group in groupby(rows, key=lambda row: row.steps[fork : fork + 1]):
        siblings = list(group)
        if parts and fits([*parts[-1], *siblings], stop):
            parts[-1] += siblings
        else:
            parts.append(siblings)
    below = [subtree for part in parts for subtree in _split(part, stop, fits)]
    return [Subtree(rows, start, stop, below)] if stop > start else below


def _size(rows: Sequence[Row]) -> int:
    """The nodes in the tree of these sorted rows."""
    return sum(len(row.steps) for row in rows) - sum(_shared(*pair) for pair in pairwise(rows))


def _shared(first: Row, second: Row) -> int:
    return shared_length(first.steps, second.steps)
