"""The token tree: sequences packed into one row, with what they share at their start stored once.

A node's position is its depth, and it attends to its ancestors alone. TRL packs such rows in its
asynchronous trainer (`TreeRow`), and verl shares a group's prompt.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

_ROOT = -1


@dataclass(frozen=True)
class Branch:
    """The nodes that one sequence added: a run of the packed row, at the end of its path from the root."""

    start: int
    stop: int
    path: list[int]
    """Cells, which say where each node's key and value are stored."""


class TokenTree:
    def __init__(self, free_cells: Iterator[int] | None = None) -> None:
        self._free_cells = free_cells or count()
        self._children: dict[tuple[int, Hashable], int] = {}
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.cells: list[int] = []
        self.branches: list[Branch] = []

    def __len__(self) -> int:
        return len(self.tokens)

    def add(
        self, tokens: Sequence[int], below: Sequence[int] = (), tags: Sequence[int] | None = None
    ) -> list[int]:
        """Hang tokens under a path of stored cells, and return their nodes. Only equal tags share a node."""
        path, nodes, start = list(below), [], len(self)
        for token, tag in zip(tokens, tags or tokens, strict=True):
            node = self._children.setdefault((path[-1] if path else _ROOT, (token, tag)), len(self))
            if node == len(self):
                self.tokens.append(token)
                self.depths.append(len(path))
                self.cells.append(next(self._free_cells))
            nodes.append(node)
            path.append(self.cells[node])
        if len(self) > start:
            self.branches.append(Branch(start, len(self), path))
        return nodes
