"""An estimate of a run's memory on one device. It counts the large tensors alone, and loads no weights."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from dispatchlab.config import Curriculum, Profile
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.hardware import DTYPES, has_gpu, resolve_precision
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import language_layers
from dispatchlab.stage import WARM_START
from dispatchlab.stage_config import prompt_of
from dispatchlab.train.backends.memory import Work, held_at_once, remedy
from dispatchlab.train.planning.task_supply import Stream

_LIBRARY_BYTES = 1e9
_4BIT_WEIGHT_BYTES = 0.52
_ADAPTER_WEIGHT_BYTES = 16
"""The weight, its gradient and Adam's two moments, in fp32."""
_LOGIT_BYTES = 12
"""The logit, its softmax and one more step between them, in fp32."""
_DRAFTS_A_PASS = 256
_GPU_TILE, _CPU_TILE_ROWS = (4096, 32768), 48


@dataclass(frozen=True)
class Footprint:
    config: Any
    linear_weights: int
    other_weights: int
    adapter_weights: int
    tokens: int
    """The most that an episode may have."""
    rollouts: int
    trained_rows: int
    """Both in the largest step. With `credit: reply`, each of a task's states has its own group to train."""

    @classmethod
    def of(cls, curriculum: Curriculum, profile: Profile, base: PretrainedModel) -> "Footprint":
        model = base.skeleton()
        layers = language_layers(model).values()
        linear = sum(each.weight.numel() for each in layers)
        sources = list({source.label: source for source in curriculum.training_sources}.values())
        problems = Stream(WARM_START, sources, None, curriculum.seed, prompt_of(curriculum, profile)).sample()
        limits, phases = (
            (curriculum.max_reply_tokens, curriculum.max_episode_tokens),
            curriculum.phases.values(),
        )
        rows = max(each.groups_a_task * (each.group_size + bool(each.imitation)) for each in phases)
        return cls(
            base.config.get_text_config(),
            linear_weights=linear,
            other_weights=model.num_parameters() - linear,
            adapter_weights=profile.lora_rank * sum(sum(each.weight.shape) for each in layers),
            tokens=calibrate(problems, base, *limits).budget.episode,
            rollouts=profile.tasks_per_step * max(each.group_size for each in phases),
            trained_rows=profile.tasks_per_step * rows,
        )

    def peak(self, profile: Profile, memory: int) -> tuple[Work, float]:
        """The work that needs the most, and how many bytes, on a device of this much `memory`."""
        tree = profile.backend == "transformers" and profile.update == "tree"
        works = (Work.WARM_START, Work.SAMPLING, Work.TREE_UPDATE if tree else Work.FLAT_UPDATE, Work.VAL)
        work = max(works, key=lambda each: self._bytes(each, profile))
        size = DTYPES[resolve_precision(profile.precision)].itemsize
        return work, (
            _LIBRARY_BYTES
            + self.linear_weights * (_4BIT_WEIGHT_BYTES if profile.load_in_4bit else size)
            + self.other_weights * size
            + self._bytes(work, profile)
            + self.adapter_weights * _ADAPTER_WEIGHT_BYTES
            + memory * profile.vllm_memory * (profile.sampler == "vllm")
        )

    def settings_to_fit(self, profile: Profile, memory: int, share: float) -> dict[str, object] | None:
        """The changes that bring the peak down to this share of the memory, if any do."""
        changes: dict[str, object] = {}
        if profile.sampler == "vllm" and profile.vllm_memory < (least := self._vllm_share(profile, memory)):
            profile = profile.model_copy(update=(changes := {"vllm_memory": least}))
        while (peak := self.peak(profile, memory))[1] > share * memory:
            if (change := remedy(peak[0], profile, self._rows(peak[0]))) is None:
                return None
            changes.update([change])
            profile = profile.model_copy(update=changes)
        return changes

    def _vllm_share(self, profile: Profile, memory: int) -> float:
        """Enough for its own copy of the weights, in half precision, and for one episode."""
        one_episode = self.tokens * (self._cached_a_token + self._kept_in_a_layer / 2)
        need = _LIBRARY_BYTES + 2 * (self.linear_weights + self.other_weights + one_episode)
        return ceil(20 * need / memory) / 20

    def _bytes(self, work: Work, profile: Profile) -> float:
        """What the work holds beside the model."""
        size = DTYPES[resolve_precision(profile.precision)].itemsize
        _, held = held_at_once(work, profile, self._rows(work))
        if work in (Work.SAMPLING, Work.VAL):
            return self._sampling_bytes(held, profile, size)
        tokens = max(held, self.tokens + held // 2) if work is Work.TREE_UPDATE else held * self.tokens
        layers, kept = self.config.num_hidden_layers, self._kept_in_a_layer
        a_token = (
            2 * kept + layers * self.config.hidden_size if profile.gradient_checkpointing else layers * kept
        )
        # The loss works on a tile of the logits at a time.
        rows, columns = _GPU_TILE if has_gpu() else (_CPU_TILE_ROWS, self.config.vocab_size)
        tile = min(tokens, rows) * min(self.config.vocab_size, columns)
        return float(tokens * a_token * size + tile * _LOGIT_BYTES)

    def _sampling_bytes(self, rows: int, profile: Profile, size: int) -> float:
        on_tree = profile.backend == "transformers" and profile.sampler != "flat"
        logits = (rows + (_DRAFTS_A_PASS if on_tree else 0)) * self.config.vocab_size * _LOGIT_BYTES
        reading, cached, merged = rows * self.tokens * self._kept_in_a_layer / 2, rows * self.tokens, 0
        if on_tree and profile.sampler in ("fixed", "compiled") and not profile.load_in_4bit:
            # A second copy of the weights, and a cache whose sides are powers of two, and a quarter more.
            merged = self.linear_weights + self.config.vocab_size * self.config.hidden_size
            cached = _power_of_two(rows) * _power_of_two(max(self.tokens, 1024)) * 5 // 4
        return float(logits + (reading + cached * self._cached_a_token + merged) * size)

    def _rows(self, work: Work) -> int:
        return self.trained_rows if work is Work.FLAT_UPDATE else self.rollouts

    @property
    def _head_size(self) -> int:
        config = self.config
        return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)

    @property
    def _cached_a_token(self) -> int:
        heads = getattr(self.config, "num_key_value_heads", None) or self.config.num_attention_heads
        return int(2 * self.config.num_hidden_layers * heads * self._head_size)

    @property
    def _kept_in_a_layer(self) -> int:
        """What a token leaves there for the backward pass."""
        hidden, queries = self.config.hidden_size, self.config.num_attention_heads * self._head_size
        return int(
            6 * hidden + 4 * queries + 4 * (getattr(self.config, "intermediate_size", None) or 4 * hidden)
        )


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
