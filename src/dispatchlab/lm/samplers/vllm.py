"""Sampling with a vLLM engine. Its prefix cache spares each turn the text of the turns before."""

from collections.abc import Sequence
from random import Random
from typing import Any

from vllm import SamplingParams, TokensPrompt

from dispatchlab.lm.samplers.base import Request, Sample


class VllmSampler:
    def __init__(self, engine: Any, stop_ids: frozenset[int], temperature: float) -> None:
        self._engine, self._stop_ids, self._temperature = engine, stop_ids, temperature

    def sample(self, requests: Sequence[Request]) -> list[Sample]:
        outputs = self._engine.generate(**self.arguments(requests))
        return [self.read(request, output) for request, output in zip(requests, outputs, strict=True)]

    def arguments(self, requests: Sequence[Request]) -> dict[str, Any]:
        """For `LLM.generate`. TRL's wrapper of it would give every request one seed and one length."""
        return {
            "prompts": [TokensPrompt(prompt_token_ids=list(request.context)) for request in requests],
            "sampling_params": list(map(self._settings, requests)),
            "use_tqdm": False,
        }

    def _settings(self, request: Request) -> Any:
        return SamplingParams(
            temperature=self._temperature,
            top_p=1.0,
            top_k=0,
            repetition_penalty=1.0,
            max_tokens=request.max_tokens,
            stop_token_ids=sorted(self._stop_ids),
            seed=Random(f"{request.seed}/{len(request.context)}").getrandbits(63),
            logprobs=0,  # that of the sampled token alone
            detokenize=False,
        )

    def read(self, request: Request, output: Any) -> Sample:
        sample, (completion,) = Sample(), output.outputs
        for token, logprobs in zip(completion.token_ids, completion.logprobs, strict=True):
            sample.append(token, logprobs[token].logprob, request, self._stop_ids)
        return sample
