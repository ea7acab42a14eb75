"""Sampling on a token tree: shared text is computed once, and likely text ahead of its turn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from dispatchlab.lm.masking import Allowed
from dispatchlab.lm.samplers.base import Request, Sample, decoding, draw
from dispatchlab.lm.tree.drafting import AcceptanceRecord, Drafter, DraftToken
from dispatchlab.lm.tree.fixed import WIDEST, FixedPass
from dispatchlab.lm.tree.kv_cache import CachedPass, KvCache
from dispatchlab.lm.tree.merged import MergedDecoder, merges
from dispatchlab.lm.tree.trie import TokenTree, shared_length

_MOST_DRAFT_TOKENS = 64
_MOST_DRAFT_TOKENS_A_PASS = 256
"""Bounds the logits that are held at once."""


@dataclass
class _Rollout:
    request: Request
    computed: int
    """How many of its tokens have their keys and values in its row of the cache."""
    sample: Sample = field(default_factory=Sample)

    @property
    def ids(self) -> tuple[int, ...]:
        return (*self.request.context, *self.sample.ids)


class TreeSampler:
    """For a model that `takes_tree`."""

    def __init__(self, model: Any, stop_ids: frozenset[int], temperature: float, drafter: Drafter) -> None:
        self._model = model
        self._merged = self._decoder()
        self._stop_ids = stop_ids
        self._temperature = temperature
        self._guesser = drafter.for_one_model()
        self._cache = KvCache()
        self._stored: dict[int, tuple[int, ...]] = {}
        self._record = AcceptanceRecord()
        self._hits = self._misses = 0

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        rollouts = [_Rollout(request, self._reuse(request)) for request in requests]
        # Switching a model's mode visits each of its modules, and the merged decoder has no mode.
        with torch.no_grad() if self._merged else decoding(self._model):
            while live := [rollout for rollout in rollouts if not rollout.sample.finished]:
                self._advance(live)
        self._stored |= {each.request.slot: each.ids[: each.computed] for each in rollouts}
        for ids, reply_start in {each.ids: len(each.request.context) for each in rollouts}.items():
            self._guesser.learn(ids, reply_start)
        return [rollout.sample for rollout in rollouts]

    def _reuse(self, request: Request) -> int:
        """Give its row the longest start of its context that any row holds, and return that length."""
        context, own = request.context[:-1], self._stored.get(request.slot, ())
        if own and context[: len(own)] == own:
            return len(own)
        shared = {slot: shared_length(context, ids) for slot, ids in self._stored.items()}
        source = max(shared, key=shared.__getitem__, default=request.slot)
        have, most = shared.get(request.slot, 0), shared.get(source, 0)
        if most > have:
            self._cache.copy_row(source, request.slot, slice(have, most))
        self._stored[request.slot] = context[:most]
        return most

    def _advance(self, live: list[_Rollout]) -> None:
        """One forward pass. Each rollout then draws for as long as it stays on computed nodes."""
        tree = TokenTree()
        uniforms: defaultdict[tuple[int, Allowed], list[float]] = defaultdict(list)
        walks, chains = [], self._drafts(live)
        for rollout, chain in zip(live, chains, strict=True):
            nodes = tree.add([*rollout.ids, *(each.token for each in chain)], rollout.computed)[
                -len(chain) - 1 :
            ]
            places = [(node, rollout.request.allowed) for node in nodes]
            walks.append([(place, len(uniforms[place])) for place in places])
            for node, allowed in places:
                uniforms[node, allowed].append(rollout.request.uniform(tree.depths[node] + 1))
        kept, masks = zip(*uniforms, strict=True)
        logits_NV = self._logits(tree, live, torch.tensor(kept, device=self._model.device))
        draws = draw(logits_NV, self._temperature, list(uniforms.values()), masks)
        drawn = dict(zip(uniforms, draws, strict=True))
        for rollout, walk, chain in zip(live, walks, chains, strict=True):
            self._walk(rollout, [drawn[place][turn] for place, turn in walk], chain)

    def _decoder(self) -> MergedDecoder | None:
        return MergedDecoder(self._model) if merges(self._model) else None

    def _logits(self, tree: TokenTree, rollouts: list[_Rollout], kept_M: Tensor) -> Tensor:
        tree_pass = CachedPass(tree, kept_M.device, self._cache, [each.request.slot for each in rollouts])
        if self._merged:
            return self._merged.logits(tree_pass, kept_M)
        logits_MV: Tensor = self._model(**tree_pass.inputs(), logits_to_keep=kept_M).logits[0]
        return logits_MV

    def _walk(self, rollout: _Rollout, draws: list[tuple[int, float]], chain: list[DraftToken]) -> None:
        for (token, logprob), draft in zip(draws, [*chain, None], strict=True):
            rollout.computed = len(rollout.request.context) + len(rollout.sample.ids)
            rollout.sample.append(token, logprob, rollout.request, self._stop_ids)
            if draft is None:
                return
            self._record.note(draft, token == draft.token)
            if token != draft.token:
                self._misses += 1
                return
            self._hits += 1

    def _drafts(self, live: list[_Rollout]) -> list[list[DraftToken]]:
        contexts = dict.fromkeys(rollout.ids for rollout in live)
        # A model that doesn't write like the references, such as an untrained one, soon gets no drafts.
        earned = 8 * (self._hits + 1) // (self._misses + 1)
        most = min(_MOST_DRAFT_TOKENS, _MOST_DRAFT_TOKENS_A_PASS // len(contexts), earned)
        drafted = {context: self._chain(context, most) for context in contexts}
        return [drafted[each.ids][: each.request.max_tokens - len(each.sample.ids) - 1] for each in live]

    def _chain(self, context: tuple[int, ...], most: int) -> list[DraftToken]:
        """Nothing follows a stop token, so it needn't be computed."""
        chain = self._guesser.draft(context, most, self._record)
        return list(takewhile(lambda draft: draft.token not in self._stop_ids, chain))


class FixedSampler(TreeSampler):
    """Its passes have few operations and few shapes. For a model that also `can_merge`."""

    _merged: MergedDecoder

    def _decoder(self) -> MergedDecoder:
        return MergedDecoder(self._model, packed=False)

    def _advance(self, live: list[_Rollout]) -> None:
        """A context that leaves no room for drafts is read first, a stretch a pass."""
        if not (
            behind := [each for each in live if len(each.ids) - each.computed > WIDEST - _MOST_DRAFT_TOKENS]
        ):
            return super()._advance(live)
        tree = TokenTree()
        for rollout in behind:
            ids = rollout.ids[:-1][: rollout.computed + WIDEST]
            tree.add(ids, rollout.computed)
            rollout.computed = len(ids)
        self._logits(tree, behind, torch.zeros(1, dtype=torch.long, device=self._model.device))

    def _logits(self, tree: TokenTree, rollouts: list[_Rollout], kept_M: Tensor) -> Tensor:
        slots, like = [each.request.slot for each in rollouts], self._model.get_input_embeddings().weight
        return self._merged.logits(FixedPass(tree, self._cache, slots, self._merged.heads, like), kept_M)


class CompiledSampler(FixedSampler):
    """With all but attention under `torch.compile`."""

    def _decoder(self) -> MergedDecoder:
        return MergedDecoder(self._model, packed=False, compiled=True)
