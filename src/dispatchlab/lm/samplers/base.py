"""Drawing replies from a model's own distribution: no top-k, no top-p and no repetition penalty."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import isnan
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from dispatchlab.errors import TrainingError
from dispatchlab.lm.masking import Allowed, allowed_tensor, hide_others

_LOGITS_IN_CACHE = 400_000
_BLOCK = 128


@dataclass(frozen=True)
class Request:
    slot: int
    context: tuple[int, ...]
    max_tokens: int
    seed: str
    allowed: Allowed = ()

    def uniform(self, position: int) -> float:
        """The random number behind the token at a position: the same for any sampler, batch and drafts."""
        return Random(f"{self.seed}/{position}").random()


@dataclass
class Sample:
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    finished: bool = False

    def append(self, token: int, logprob: float, request: Request, stop_ids: frozenset[int]) -> None:
        if isnan(logprob):  # or all rollouts would tie, and pass for a model that never succeeds
            raise TrainingError(
                "the model's logits aren't finite: its weights are spoilt, or half precision overflows. "
                "In training, the last checkpoint is unharmed; go on with --set precision=fp32."
            )
        self.ids.append(token)
        self.logprobs.append(logprob)
        self.finished = token in stop_ids or len(self.ids) == request.max_tokens


class Sampler(Protocol):
    """It may keep a KV cache between calls, and so is good for one set of weights."""

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        """Continue each context up to and including a stop token, or for `max_tokens`."""


def draw(
    logits_NV: Tensor,
    temperature: float,
    uniforms: Sequence[Sequence[float]],
    allowed: Sequence[Allowed] = (),
) -> list[list[tuple[int, float]]]:
    """For each row of logits, a token and its log-prob for each random number. Temperature 0 is greedy."""
    if any(allowed):
        logits_NV = hide_others(logits_NV, allowed_tensor([allowed], logits_NV.device)[0])
    most = max(map(len, uniforms))
    uniforms_NK = torch.tensor([[*row, *[0.0] * (most - len(row))] for row in uniforms], dtype=torch.float64)
    rows = max(1, _LOGITS_IN_CACHE // logits_NV.shape[1]) if logits_NV.is_cpu else len(uniforms)
    parts = zip(logits_NV.split(rows), uniforms_NK.to(logits_NV.device).split(rows), strict=True)
    # One transfer, so that a GPU is waited for once a pass.
    drawn = torch.cat([_draw(logits, temperature, uniform) for logits, uniform in parts]).tolist()
    return [
        [(int(token), logprob) for token, logprob in row[: len(mine)]]
        for row, mine in zip(drawn, uniforms, strict=True)
    ]


def _draw(logits_NV: Tensor, temperature: float, uniforms_NK: Tensor) -> Tensor:
    """Finds a block of the vocabulary and then a token in it, since one long running sum is slow."""
    logits_NV = logits_NV.float()
    odds_NV = torch.softmax(logits_NV / temperature if temperature else logits_NV, dim=-1)
    if temperature == 0:  # on a CPU, `max` is quicker than `argmax`
        tokens_NK = logits_NV.max(dim=-1, keepdim=True).indices.expand_as(uniforms_NK)
    else:
        rows, spare = len(odds_NV), -odds_NV.shape[1] % _BLOCK
        odds_NBW = (pad(odds_NV, (0, spare)) if spare else odds_NV).view(rows, -1, _BLOCK)
        blocks_NK1, within_NK1 = _locate(odds_NBW.sum(dim=-1)[:, None], uniforms_NK[..., None])
        places_NK1, _ = _locate(odds_NBW.take_along_dim(blocks_NK1, dim=1), within_NK1)
        tokens_NK = (blocks_NK1 * _BLOCK + places_NK1)[..., 0].clamp(max=odds_NV.shape[1] - 1)
    return torch.stack([tokens_NK.double(), odds_NV.gather(-1, tokens_NK).double().log()], dim=-1)


def _locate(odds: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """The entry of the last axis that each number falls in, and how far through that entry it lies."""
    edges = pad(odds.cumsum(dim=-1, dtype=torch.float64), (1, 0))
    marks = uniforms.clamp(max=1 - 1e-12) * edges[..., -1:]
    entries = (edges[..., 1:-1] <= marks).sum(dim=-1, keepdim=True)
    low, high = edges.take_along_dim(entries, dim=-1), edges.take_along_dim(entries + 1, dim=-1)
    return entries, (marks - low) / (high - low)


def left_padded(row: Sequence[int], width: int) -> list[int]:
    return [*[0] * (width - len(row)), *row]


@contextmanager
def decoding(model: Any) -> Iterator[None]:
    """Evaluation mode turns off dropout, and gradient checkpointing, which would drop a cache."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)
