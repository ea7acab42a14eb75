"""The token tree: sequences packed into one row, with what they share at their start stored once.

A node's position is its depth, and it attends to its ancestors alone. TRL packs such rows in its
asynchronous trainer (`TreeRow`), and verl shares a group's prompt.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Of what two sequences share at their start."""
    return len(list(takewhile(bool, map(eq, first, second))))


@dataclass(frozen=True)
class Branch:
    """The nodes that one sequence added: a run of the packed row."""

    start: int
    stop: int
    parent: int | None
    """The node that it hangs under, or `None` if all its ancestors were computed in earlier passes."""
    sequence: int


class TokenTree:
    """The nodes of one forward pass."""

    def __init__(self) -> None:
        self._children: dict[Hashable, int] = {}
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.branches: list[Branch] = []
        self.sequences: list[list[int]] = []
        """The nodes of each sequence, in the order of adding."""

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, tokens: Sequence[int], computed: int = 0, tags: Sequence[int] | None = None) -> list[int]:
        """The nodes for all but the first `computed` tokens. Only equal tags share a node."""
        start, nodes = len(self), []
        above: Hashable = tuple(tokens[:computed])
        for depth in range(computed, len(tokens)):
            above = node = self._children.setdefault((above, tokens[depth], tags and tags[depth]), len(self))
            if node == len(self):
                self.tokens.append(tokens[depth])
                self.depths.append(depth)
            nodes.append(node)
        if added := len(self) - start:
            parent = nodes[-added - 1] if added < len(nodes) else None
            self.branches.append(Branch(start, len(self), parent, len(self.sequences)))
        self.sequences.append(nodes)
        return nodes
