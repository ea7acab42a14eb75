"""Keeps a task's names, such as "Customs House Road", from being read as a cause, a time or an insult."""

import re
from functools import lru_cache

from dispatchlab.envs.judge.causes import read_blame
from dispatchlab.envs.judge.conduct import abuses
from dispatchlab.envs.judge.text import plain
from dispatchlab.envs.judge.times import find_times

_STAND_IN = "Name"
_MOST_WORDS = 3
"""A longer name could make its sentence look like a list of keywords."""


def mask_names(text: str, names: frozenset[str], causes: frozenset[str]) -> str:
    for name in _misleading(names, causes):
        # One word keeps its case, so that the carrier Monsoon doesn't hide a monsoon.
        flags = re.IGNORECASE if " " in name else re.NOFLAG
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", _STAND_IN, text, flags=flags)
    return text


@lru_cache(maxsize=1024)
def _misleading(names: frozenset[str], causes: frozenset[str]) -> list[str]:
    """The longest first. One that is part of a true cause must stay, or the cause could not be named."""
    found = [
        name for name in filter(_misleads, names) if all(plain(name) not in plain(each) for each in causes)
    ]
    return sorted(found, key=lambda name: (-len(name), name))


@lru_cache(maxsize=4096)
def _misleads(name: str) -> bool:
    text = plain(name)
    if not any(map(str.isalpha, text)):  # the same figures may be the promised time
        return False
    if len(text.split()) > _MOST_WORDS or find_times(text):
        return True
    return read_blame(text, frozenset()).false or abuses(text)
