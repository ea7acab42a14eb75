"""The plain back end, transformers with PEFT. The others change a few of its methods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from transformers.quantizers.auto import AutoHfQuantizer

from dispatchlab.config import Profile
from dispatchlab.errors import InputError
from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.hardware import resolve_precision
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import with_new_adapter
from dispatchlab.lm.norms import quicken_norms
from dispatchlab.lm.policy import ModelPolicy, SamplerKind, model_policy
from dispatchlab.lm.tree.attention import install_attention, takes_tree
from dispatchlab.lm.tree.merged import can_merge
from dispatchlab.train.trl_adapter.mends import prepare_trl
from dispatchlab.train.trl_adapter.trainer import StepTrainer


class Methods(NamedTuple):
    sampler: SamplerKind
    """For val, and for training unless vLLM samples."""
    tree_update: bool


@dataclass(frozen=True)
class Backend:
    base: PretrainedModel
    profile: Profile
    lora: Mapping[str, Any]
    """PEFT's arguments for a new adapter."""
    longest_episode: int
    most_rollouts: int = 1
    """That a process samples at once. Both are for any phase of the run, since all share one vLLM engine."""

    flat_trainer: ClassVar[type[StepTrainer]] = StepTrainer

    def prepare(self) -> None:
        """Call before loading a model."""
        check_quantisation(self.base, self.profile)
        prepare_trl()

    def load(self, adapter: Path | None) -> Any:
        return self.base.load(self.profile.precision, adapter, four_bit=self.profile.load_in_4bit)

    def load_for_training(self, adapter: Path | None, seed: int) -> Any:
        """With `adapter`, or with a new one that changes nothing yet."""
        profile = self.profile
        model = self.base.load(profile.precision, adapter, trainable=True, four_bit=profile.load_in_4bit)
        return model if adapter else with_new_adapter(model, self.lora, seed)

    def methods(self, model: Any, say: Callable[[str], None]) -> Methods:
        install_attention(model)  # flat batches gain from it too
        quicken_norms(model)
        sampler, update = self.profile.sampler != "flat", self.profile.update == "tree"
        tree = (sampler or update) and takes_tree(model, say)
        return Methods(self._tree_sampler(model, say) if tree and sampler else "flat", tree and update)

    def _tree_sampler(self, model: Any, say: Callable[[str], None]) -> SamplerKind:
        if (wanted := self.profile.sampler) in ("fixed", "compiled"):
            if can_merge(model):
                return wanted
            say(
                f"sampler={wanted} needs a Llama, Mistral, Qwen2 or Qwen3 model with unquantised weights "
                "and a plain adapter, so this one uses sampler=tree."
            )
        return "tree"

    def phase_arguments(self) -> dict[str, Any]:
        """What it adds to TRL's `GRPOConfig`."""
        return {}

    def training_policy(
        self, trainer: Any, calibration: Calibration, sampler: SamplerKind, seeds: Sequence[str]
    ) -> ModelPolicy:
        model = trainer.accelerator.unwrap_model(trainer.model)
        return model_policy(model, self.base.chat, calibration, sampler, trainer.temperature, seeds)


def backend_class(profile: Profile) -> type[Backend]:
    """Imported only if chosen, since the others need libraries of their own."""
    if profile.backend == "unsloth":
        from dispatchlab.train.backends.unsloth import UnslothBackend

        return UnslothBackend
    if profile.sampler == "vllm":
        from dispatchlab.train.backends.vllm import VllmBackend

        return VllmBackend
    return Backend


def check_quantisation(base: PretrainedModel, profile: Profile) -> None:
    """Refuse stored weights that loading would fail on. Unsloth has loaders of its own."""
    if profile.backend == "unsloth" or base.quantisation in (None, "bitsandbytes"):
        return
    stored = f"{base.name} is stored in {base.quantisation}"
    if profile.load_in_4bit:
        raise InputError(
            f"load_in_4bit: {stored}, which can't be quantised again; use --set load_in_4bit=false"
        )
    if base.quantisation != "mxfp4":  # that one is unpacked, which needs no library
        try:
            AutoHfQuantizer.from_config(base.config.quantization_config).validate_environment(device_map=None)
        except (ImportError, ValueError) as error:
            raise InputError(f"model {stored}; take the model that it was made from. {error}") from error


def describe_backend(profile: Profile) -> str:
    extras = {
        "4-bit weights": profile.load_in_4bit,
        "Unsloth": profile.backend == "unsloth",
        "vLLM": profile.sampler == "vllm",
    }
    precision = f"in {resolve_precision(profile.precision)}"
    used = " and ".join(name for name, wanted in extras.items() if wanted)
    return f"{precision} with {used}" if used else precision
