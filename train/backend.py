"""What differs between the back ends: how a model is loaded, and how it is sampled and updated."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dispatchlab.config import Profile
from dispatchlab.lm.hardware import resolve_precision
from dispatchlab.lm.loading import PretrainedModel, with_new_adapter
from dispatchlab.lm.policy import SamplerKind
from dispatchlab.lm.tree.attention import takes_tree


class Methods(NamedTuple):
    sampler: SamplerKind
    """For val, and for training unless vLLM samples."""
    tree_update: bool


@dataclass(frozen=True)
class Backend:
    """transformers and PEFT."""

    base: PretrainedModel
    profile: Profile
    longest_episode: int
    """In any phase of the run, since they all share one vLLM engine."""

    def load(self, adapter: Path | None) -> Any:
        return self.base.load(self.profile.precision, adapter, four_bit=self.profile.load_in_4bit)

    def load_for_training(self, adapter: Path | None, seed: int) -> Any:
        """With `adapter`, or with a new one that changes nothing yet."""
        profile = self.profile
        model = self.base.load(profile.precision, adapter, trainable=True, four_bit=profile.load_in_4bit)
        return model if adapter else with_new_adapter(model, profile.lora_rank, seed)

    def methods(self, model: Any, say: Callable[[str], None]) -> Methods:
        sampler, update = self.profile.sampler != "flat", self.profile.update == "tree"
        tree = (sampler or update) and takes_tree(model, say)
        return Methods("tree" if tree and sampler else "flat", tree and update)


class UnslothBackend(Backend):
    """It replaces the model's forward pass and TRL's loss, which leaves no place for the token tree."""

    def load(self, adapter: Path | None) -> Any:
        return self.load_for_training(adapter, seed=0)

    def load_for_training(self, adapter: Path | None, seed: int) -> Any:
        from dispatchlab.lm.unsloth_loading import UnslothLoader

        return UnslothLoader(self.base, self.profile).load(adapter, seed)

    def methods(self, model: Any, say: Callable[[str], None]) -> Methods:
        return Methods("generate", tree_update=False)


def describe_backend(profile: Profile) -> str:
    extras = {
        "4-bit weights": profile.load_in_4bit,
        "Unsloth": profile.backend == "unsloth",
        "vLLM": profile.sampler == "vllm",
    }
    used = " and ".join(name for name, wanted in extras.items() if wanted)
    return f"in {resolve_precision(profile.precision)}" + f" with {used}" * bool(used)


def open_backend(base: PretrainedModel, profile: Profile, longest_episode: int) -> Backend:
    if profile.backend == "transformers":
        return Backend(base, profile, longest_episode)
    from dispatchlab.lm.unsloth_loading import reserve_pad_token

    reserve_pad_token(base)
    return UnslothBackend(base, profile, longest_episode)
