"""A user's ids, shown to a model in the style that it was trained on."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

from dispatchlab.envs.base import Problem

_HIGHEST_SMALL_NUMBER = 12
"""The named scenarios skip numbers, and go up to this."""


@runtime_checkable
class ShowsAliases(Protocol):
    """An episode whose messages and view may hold other names than its task does."""

    def aliases(self) -> Mapping[str, str]:
        """The task's own name for each alias."""

    def in_own_names(self, reply: str) -> str:
        """A reply that does the same, and holds no alias."""


def in_own_names(problem: Problem, replies: Sequence[str]) -> list[str]:
    episode = problem.environment.start(problem.task, problem.mode)
    return list(map(episode.in_own_names, replies) if isinstance(episode, ShowsAliases) else replies)


class Aliases:
    """The aliases of one kind of thing. A name that has none stands for itself, in either direction.

    No alias is also a name in the task, so a reply may use either and is never ambiguous.
    """

    def __init__(self, foreign: Iterable[str], ours: Iterable[str], is_taken: Callable[[str], bool]) -> None:
        free = (name for name in ours if not is_taken(name))
        self._shown = dict(zip(foreign, free, strict=False))
        self.own_names = {alias: name for name, alias in self._shown.items()}

    def shown(self, name: str) -> str:
        return self._shown.get(name, name)

    def own(self, name: str) -> str:
        return self.own_names.get(name, name)


def unlike(style: str, names: Sequence[str]) -> list[str]:
    """The names that no generated task of this size would have. `style` captures a name's number.

    Generated tasks count from 1, so a number far beyond the count is as strange to a model as any other name.
    """
    usual = range(1, max(len(names), _HIGHEST_SMALL_NUMBER) + 1)
    return [name for name in names if not ((match := re.fullmatch(style, name)) and int(match[1]) in usual)]
