"""Drawing a reply from a menu. The model is asked only where the options part ways."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatchlab.lm.masking import Allowed, allowed_next
from dispatchlab.lm.samplers.base import Request, Sample, Sampler


@dataclass(frozen=True)
class Choice:
    slot: int
    prompt: tuple[int, ...]
    options: Sequence[list[int]]
    """Each ends with a stop token, so that none is the start of another."""
    seed: str


def choose(sampler: Sampler, choices: Sequence[Choice]) -> list[Sample]:
    """One of the options of each. A forced token has the log-prob 0."""
    samples = [Sample() for _ in choices]
    while True:
        undecided = [
            (Request(choice.slot, (*choice.prompt, *sample.ids), 1, choice.seed, allowed), sample)
            for choice, sample in zip(choices, samples, strict=True)
            if (allowed := _up_to_the_next_fork(choice, sample))
        ]
        if not undecided:
            return samples
        for (_, sample), drawn in zip(
            undecided, sampler.sample([each for each, _ in undecided]), strict=True
        ):
            sample.ids += drawn.ids
            sample.logprobs += drawn.logprobs


def _up_to_the_next_fork(choice: Choice, sample: Sample) -> Allowed:
    while len(allowed := allowed_next(choice.options, sample.ids)) == 1:
        sample.ids += allowed
        sample.logprobs.append(0.0)
    return allowed
