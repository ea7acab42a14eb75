"""Loading a model through Unsloth. Its adapters are plain PEFT adapters, of the same base model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import set_peft_model_state_dict
from safetensors.torch import load_file
from unsloth import FastLanguageModel

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.config import Profile
from dispatchlab.envs import Message
from dispatchlab.errors import InputError
from dispatchlab.lm.hardware import DTYPES, resolve_precision
from dispatchlab.lm.loading import PretrainedModel, adapter_config, unloadable

_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
_LONGEST_CONTEXT = 2**17


@dataclass(frozen=True)
class UnslothLoader:
    base: PretrainedModel
    profile: Profile
    lora: Mapping[str, Any]
    """PEFT's arguments for a new adapter."""

    def model_arguments(self) -> dict[str, Any]:
        return {
            "model_name": self.base.name,
            # Or it would load a copy of its own, and the adapter would name that as its base.
            "use_exact_model_name": True,
            # It cuts a longer batch short, and padding makes a batch longer than its longest episode.
            "max_seq_length": min(self.base.context, _LONGEST_CONTEXT),
            "dtype": DTYPES[resolve_precision(self.profile.precision)],
            "load_in_4bit": self.profile.load_in_4bit,
            "use_gradient_checkpointing": self._checkpointing,
            "fast_inference": False,
        }

    def lora_arguments(self, adapter: Path | None, seed: int) -> dict[str, Any]:
        stored, targets = adapter and adapter_config(adapter), self.lora["target_modules"]
        return {
            "r": self.lora["r"],
            "lora_alpha": stored.lora_alpha if stored else self.lora["lora_alpha"],
            "use_rslora": stored.use_rslora if stored else self.lora.get("use_rslora", False),
            "target_modules": list(_PROJECTIONS) if targets == "all-linear" else targets,
            "lora_dropout": self.lora.get("lora_dropout", 0.0),
            "bias": "none",
            "use_gradient_checkpointing": self._checkpointing,
            "random_state": seed,
        }

    def load(self, adapter: Path | None, seed: int) -> Any:
        """With `adapter`, or with a new one that changes nothing yet."""
        try:
            model, _ = FastLanguageModel.from_pretrained(**self.model_arguments())
        except OSError as error:
            raise unloadable(self.base.name, error) from error
        self.base.prepare_generation(model)
        model = FastLanguageModel.get_peft_model(model, **self.lora_arguments(adapter, seed))
        if adapter is not None:
            loaded: Any = set_peft_model_state_dict(model, load_file(adapter / ADAPTER_FILES[1]))
            if loaded.unexpected_keys:
                raise InputError(
                    f"{adapter}: Unsloth has no place for {loaded.unexpected_keys[0]}; "
                    "go on with --set backend=transformers"
                )
        return model

    @property
    def _checkpointing(self) -> str | bool:
        return "unsloth" if self.profile.gradient_checkpointing else False


def reserve_pad_token(base: PretrainedModel) -> None:
    """Unsloth's loss drops each token that equals the padding, so that must be one with no other use."""
    chat, tokenizer = base.chat, base.chat.tokenizer
    turn = [Message(role="user", content="?"), Message(role="assistant", content="?")]
    in_use = {*chat.episode([Message(role="system", content="?"), *turn, *turn]).ids, *chat.stop_ids}
    special = [token for token, added in tokenizer.added_tokens_decoder.items() if added.special]
    spare = [token for token in (tokenizer.pad_token_id, *reversed(special)) if token not in in_use]
    if not spare:
        raise InputError(
            f"model {base.name}: has no special token to spare as Unsloth's padding; "
            "use --set backend=transformers"
        )
    tokenizer.pad_token_id = spare[0]
