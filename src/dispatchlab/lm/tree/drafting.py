"""Drafts for speculative decoding. They decide only what is computed ahead, never what is drawn."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, product
from typing import NamedTuple

from dispatchlab.lm.chat import Tokens

_ORDERS = (24, 12, 6, 3)
_SURE = 0.9
_COPY_ORDERS = (6, 2)
_COPY_ODDS = 0.75
_LEAST_ODDS = 0.3
_PRIOR_WEIGHT = 1.5


class DraftToken(NamedTuple):
    token: int
    kind: tuple[int, ...]
    """Drafts of one kind tend to be right equally often."""


class AcceptanceRecord:
    """How drafts have fared against the model at hand, which may write quite unlike the references."""

    def __init__(self) -> None:
        self._tried: Counter[tuple[int, ...]] = Counter()
        self._right: Counter[tuple[int, ...]] = Counter()

    def note(self, draft: DraftToken, right: bool) -> None:
        self._tried[draft.kind] += 1
        self._right[draft.kind] += right

    def odds(self, draft: DraftToken, prior: float) -> float:
        return (self._right[draft.kind] + _PRIOR_WEIGHT * prior) / (self._tried[draft.kind] + _PRIOR_WEIGHT)


class _Followers:
    """N-gram counts: the token that most often follows each context, and its odds."""

    def __init__(self) -> None:
        self._counts: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def learn(self, ids: Sequence[int], positions: Iterable[int]) -> None:
        for position, order in product(positions, _ORDERS):
            self._counts[tuple(ids[max(0, position - order) : position])][ids[position]] += 1

    def likeliest(self, ids: Sequence[int]) -> Iterator[tuple[int, float]]:
        for order in _ORDERS:
            if followers := self._counts.get(tuple(ids[-order:])):
                ((token, times),) = followers.most_common(1)
                # The half keeps a context that was seen once or twice from looking certain.
                yield token, times / (followers.total() + 0.5)


class Drafter:
    """N-gram counts from earlier replies. Where those are unsure, it copies from the episode itself."""

    def __init__(self, references: Iterable[Tokens] = ()) -> None:
        self._references, self._own = _Followers(), _Followers()
        for tokens in references:
            self._references.learn(tokens.ids, compress(count(), tokens.written))

    def for_one_model(self) -> "Drafter":
        """A copy that can `learn` a model's wording, where another teacher than the references' taught it."""
        drafter = Drafter()
        drafter._references = self._references
        return drafter

    def learn(self, ids: Sequence[int], reply_start: int) -> None:
        self._own.learn(ids, range(reply_start, len(ids)))

    def draft(self, context: Sequence[int], most: int, record: AcceptanceRecord) -> list[DraftToken]:
        """The chain ends where all of it is no longer likely enough to be right."""
        ids, odds = list(context), 1.0
        text = "".join(map(chr, ids))  # a character a token, so that str.rfind does the searching
        chain: list[DraftToken] = []
        while len(chain) < most:
            token, confidence = self._next(ids, text)
            draft = DraftToken(token, (*ids[-2:], round(10 * confidence)))
            if (odds := odds * record.odds(draft, confidence)) < _LEAST_ODDS:
                break
            chain.append(draft)
            ids.append(token)
            text += chr(token)
        return chain

    def _next(self, ids: list[int], text: str) -> tuple[int, float]:
        known = [*self._references.likeliest(ids), *self._own.likeliest(ids)]
        token, confidence = max(known, key=lambda each: each[1], default=(0, 0.0))
        if confidence >= _SURE:
            return token, confidence**0.25  # fixed wording fails less often than a small count suggests
        for order in _COPY_ORDERS if confidence < _COPY_ODDS else ():
            if (found := text.rfind(text[-order:], 0, -1)) >= 0:
                return ids[found + order], _COPY_ODDS
        return token, confidence
