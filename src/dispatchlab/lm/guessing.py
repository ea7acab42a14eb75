"""Guessing a reply's next tokens. Guesses decide only what is computed ahead, never what is drawn."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from dispatchlab.lm.chat import Tokens

_ORDERS = (24, 12, 6, 3)
_SURE = 0.9
_COPY_ORDERS = (6, 2)
_COPY_ODDS = 0.75


class Guesser:
    """N-gram counts from reference replies. Where those are unsure, it copies from the episode itself."""

    def __init__(self, references: Iterable[Tokens] = ()) -> None:
        counts: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        for tokens in references:
            for position, written in enumerate(tokens.written):
                for order in _ORDERS if written else ():
                    counts[tuple(tokens.ids[max(0, position - order) : position])][tokens.ids[position]] += 1
        # The half keeps a context that was seen once or twice from looking certain.
        self._likeliest = {
            context: (token, count / (followers.total() + 0.5))
            for context, followers in counts.items()
            for token, count in followers.most_common(1)
        }

    def guess(self, context: Sequence[int], most: int, min_odds: float) -> list[int]:
        """The chain ends where the odds that all of it is right fall below `min_odds`."""
        ids, odds = list(context), 1.0
        text = "".join(map(chr, ids))  # a character a token, so that str.rfind does the searching
        while len(ids) - len(context) < most:
            token, chance = self._next(ids, text)
            if (odds := odds * chance) < min_odds:
                break
            ids.append(token)
            text += chr(token)
        return ids[len(context) :]

    def _next(self, ids: list[int], text: str) -> tuple[int, float]:
        known = [each for order in _ORDERS if (each := self._likeliest.get(tuple(ids[-order:])))]
        token, chance = max(known, key=lambda each: each[1], default=(0, 0.0))
        if chance >= _SURE:
            return token, chance**0.25  # fixed wording fails less often than a small count suggests
        for order in _COPY_ORDERS if chance < _COPY_ODDS else ():
            if (found := text.rfind(text[-order:], 0, -1)) >= 0:
                return ids[found + order], _COPY_ODDS
        return token, chance
