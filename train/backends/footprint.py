"""An estimate of a run's memory on one device. It counts the large tensors alone, and loads no weights."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from dispatchlab.config import Curriculum, Profile
from dispatchlab.envs import Prompt
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.hardware import DTYPES, resolve_precision
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.stage import WARM_START
from dispatchlab.train.backends.memory import Work, held_at_once, remedy
from dispatchlab.train.planning.task_supply import Stream

_LIBRARY_BYTES = 1e9
_4BIT_WEIGHT_BYTES = 0.52
_ADAPTER_WEIGHT_BYTES = 16
"""The weight, its gradient and Adam's two moments, in fp32."""


@dataclass(frozen=True)
class Footprint:
    config: Any
    linear_weights: int
    other_weights: int
    adapter_weights: int
    tokens: int
    """The most that an episode may have."""
    rollouts: int
    """In the largest step."""

    @classmethod
    def of(cls, curriculum: Curriculum, profile: Profile) -> "Footprint":
        base, config = PretrainedModel.open(profile.model), AutoConfig.from_pretrained(profile.model)
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config)
        head = model.get_output_embeddings()
        layers = [each for each in model.modules() if isinstance(each, torch.nn.Linear) and each is not head]
        linear = sum(each.weight.numel() for each in layers)
        sources = list({source.label: source for source in curriculum.training_sources}.values())
        prompt = Prompt(style=profile.prompt, system=curriculum.system_prompt)
        problems = Stream(WARM_START, sources, None, curriculum.seed, prompt).sample()
        return cls(
            config.get_text_config(),
            linear_weights=linear,
            other_weights=model.num_parameters() - linear,
            adapter_weights=profile.lora_rank * sum(sum(each.weight.shape) for each in layers),
            tokens=calibrate(
                problems, base, curriculum.max_reply_tokens, curriculum.max_episode_tokens
            ).budget.episode,
            rollouts=profile.tasks_per_step * max(each.group_size for each in curriculum.phases.values()),
        )

    def peak(self, profile: Profile, memory: int) -> tuple[Work, float]:
        """The work that needs the most, and how many bytes, on a device of this much `memory`."""
        tree = profile.backend == "transformers" and profile.update == "tree"
        works = (Work.WARM_START, Work.SAMPLING, Work.TREE_UPDATE if tree else Work.FLAT_UPDATE, Work.VAL)
        work = max(works, key=lambda each: self._activations(each, profile))
        size = DTYPES[resolve_precision(profile.precision)].itemsize
        return work, (
            _LIBRARY_BYTES
            + self.linear_weights * (_4BIT_WEIGHT_BYTES if profile.load_in_4bit else size)
            + (self.other_weights + self._activations(work, profile)) * size
            + self.adapter_weights * _ADAPTER_WEIGHT_BYTES
            + memory * profile.vllm_memory * (profile.sampler == "vllm")
        )

    def settings_to_fit(self, profile: Profile, memory: int, share: float) -> dict[str, object] | None:
        """The changes that bring the peak down to this share of the memory, if any do."""
        changes: dict[str, object] = {}
        if profile.sampler == "vllm" and profile.vllm_memory < (least := self._vllm_share(profile, memory)):
            profile = profile.model_copy(update=(changes := {"vllm_memory": least}))
        while (peak := self.peak(profile, memory))[1] > share * memory:
            if (change := remedy(peak[0], profile, self.rollouts)) is None:
                return None
            changes.update([change])
            profile = profile.model_copy(update=changes)
        return changes

    def _vllm_share(self, profile: Profile, memory: int) -> float:
        """Enough for its own copy of the weights, in half precision, and for one episode."""
        one_episode = self._activations(Work.VAL, profile.model_copy(update={"val_batch": 1}))
        need = _LIBRARY_BYTES + 2 * (self.linear_weights + self.other_weights + one_episode)
        return ceil(20 * need / memory) / 20

    def _activations(self, work: Work, profile: Profile) -> float:
        config, (_, held) = self.config, held_at_once(work, profile, self.rollouts)
        tokens = max(held, self.tokens + held // 2) if work is Work.TREE_UPDATE else held * self.tokens
        hidden, layers, heads = config.hidden_size, config.num_hidden_layers, config.num_attention_heads
        # What a token leaves in one layer for the backward pass.
        kept = 10 * hidden + 4 * (getattr(config, "intermediate_size", None) or 4 * hidden)
        if work in (Work.SAMPLING, Work.VAL):
            cached = 2 * layers * hidden * getattr(config, "num_key_value_heads", heads) / heads
            return float(tokens * (cached + kept / 2))
        return float(
            tokens * (2 * kept + layers * hidden if profile.gradient_checkpointing else layers * kept)
        )
