"""Small random changes to a script of replies. It knows JSON and lists of words, and no environment."""

from collections import defaultdict
from collections.abc import Iterable
from random import Random
from typing import Any

from dispatchlab.envs.replies import find_json, to_json

Replies = tuple[str, ...]
Place = tuple[str, ...]
"""The keys that lead to a value. All items of a list share a place."""

_LONGEST_LIST = 200
_LONGEST_TEXT = 2_000


class Mutator:
    """New material comes from the same place in the donors' scripts, so most mutants stay well formed."""

    def __init__(self, donors: Iterable[Replies], random: Random) -> None:
        self._random = random
        self._seen: defaultdict[Place, dict[str, Any]] = defaultdict(dict)
        for reply in dict.fromkeys(reply for replies in donors for reply in replies):
            self._seen[()][reply] = reply
            self._collect(*_parse(reply))

    def __call__(self, replies: Replies) -> Replies:
        if not replies or self._random.random() < 0.2:
            return tuple(self._edit_list(list(replies), ()))
        at = self._random.randrange(len(replies))
        value, place = _parse(replies[at])
        changed = self._mutate(value, place)
        reply = to_json(changed) if place == ("json",) else place[0].join(changed)
        return (*replies[:at], reply, *replies[at + 1 :])

    def _collect(self, value: Any, place: Place) -> None:
        self._seen[place][to_json(value)] = value
        if isinstance(value, list):
            for item in value:
                self._collect(item, (*place, "[]"))
        elif isinstance(value, dict):
            for key, item in value.items():
                self._collect(item, (*place, key))

    def _donor(self, place: Place) -> Any:
        return self._random.choice(list(self._seen[place].values()) or [""])

    def _mutate(self, value: Any, place: Place) -> Any:
        random = self._random
        if isinstance(value, list):
            if not value or random.random() < 0.6:
                return self._edit_list(list(value), (*place, "[]"))
            at = random.randrange(len(value))
            return [*value[:at], self._mutate(value[at], (*place, "[]")), *value[at + 1 :]]
        if isinstance(value, dict) and value:
            key = random.choice(list(value))
            if random.random() < 0.1:
                return {other: value[other] for other in value if other != key}
            return value | {key: self._mutate(value[key], (*place, key))}
        donor = self._donor(place)
        if isinstance(value, str) and random.random() < 0.5:
            padded = " ".join([value, random.choice([value, str(donor)])])
            return random.choice([padded[:_LONGEST_TEXT], " ".join(self._thin(value.split()))])
        return donor

    def _edit_list(self, items: list[Any], place: Place) -> list[Any]:
        random = self._random
        at, other = random.randint(0, len(items)), random.randint(0, len(items))
        before, here, after = items[:at], items[at : at + 1], items[at + 1 :]
        rest = before + after
        options = [
            [*before, self._donor(place), *here, *after],
            [*before, self._donor(place), *after],
            [*before, *here * random.choice([2, 2, 5]), *after],
            [*rest[:other], *here, *rest[other:]],
            rest,
            before,
        ]
        return random.choices(options, weights=(3, 2, 2, 2, 2, 1))[0][:_LONGEST_LIST]

    def _thin(self, words: list[str]) -> list[str]:
        return [word for word in words if self._random.random() < 0.8]


def _parse(reply: str) -> tuple[Any, Place]:
    if payload := find_json(reply):
        return payload.value, ("json",)
    separator = ";" if ";" in reply else " "
    return reply.split(separator), (separator,)
