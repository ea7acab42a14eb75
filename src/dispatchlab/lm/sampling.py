"""Drawing replies from a model's own distribution: no top-k, no top-p and no repetition penalty."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

import torch
from torch import Tensor


@dataclass(frozen=True)
class Request:
    slot: int
    context: tuple[int, ...]
    max_tokens: int
    seed: str

    def chance(self, position: int) -> float:
        """The chance behind the token at a position: the same for any sampler, batch and guesses."""
        return Random(f"{self.seed}/{position}").random()


@dataclass
class Sample:
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    finished: bool = False

    def append(self, token: int, logprob: float, request: Request, stop_ids: frozenset[int]) -> None:
        self.ids.append(token)
        self.logprobs.append(logprob)
        self.finished = token in stop_ids or len(self.ids) == request.max_tokens


class Sampler(Protocol):
    """It may keep a KV cache between calls, and so is good for one set of weights."""

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        """Continue each context up to and including a stop token, or for `max_tokens`."""


def draw(
    logits_NV: Tensor, temperature: float, chances: Sequence[Sequence[float]]
) -> list[list[tuple[int, float]]]:
    """For each row of logits, a token and its log-prob for each of its chances. Temperature 0 is greedy."""
    most = max(map(len, chances))
    logprobs_NV = torch.log_softmax(logits_NV.float() / (temperature or 1.0), dim=-1)
    if temperature == 0:
        tokens_NK = logprobs_NV.argmax(dim=-1, keepdim=True).expand(-1, most)
    else:
        cumulative_NV = logprobs_NV.exp().cumsum(dim=-1, dtype=torch.float64)
        chances_NK = cumulative_NV.new_tensor([[*row, *[0.0] * (most - len(row))] for row in chances])
        tokens_NK = torch.searchsorted(cumulative_NV, chances_NK * cumulative_NV[:, -1:], right=True)
        tokens_NK = tokens_NK.clamp(max=logits_NV.shape[-1] - 1)
    # One transfer, so that a GPU is waited for once a pass.
    drawn = torch.stack([tokens_NK.double(), logprobs_NV.gather(-1, tokens_NK).double()], dim=-1).tolist()
    return [
        [(int(token), logprob) for token, logprob in row[: len(mine)]]
        for row, mine in zip(drawn, chances, strict=True)
    ]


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
