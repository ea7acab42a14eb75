"""Loading a model through Unsloth. Its adapters are plain PEFT adapters, of the same base model."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from unsloth import FastLanguageModel

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.config import Profile
from dispatchlab.errors import InputError
from dispatchlab.lm.adapter_loading import load_adapter_weights
from dispatchlab.lm.hardware import DTYPES, resolve_precision
from dispatchlab.lm.loading import PretrainedModel, adapter_config, unloadable
from dispatchlab.lm.lora import language_layers

_LONGEST_CONTEXT = 2**17


@dataclass(frozen=True)
class UnslothLoader:
    base: PretrainedModel
    profile: Profile
    lora: Mapping[str, Any]
    """PEFT's arguments for a new adapter."""

    def model_arguments(self) -> dict[str, Any]:
        # Its layers must have the plain back end's names, or the adapter would fit only here.
        same_class = {"text_only": True} if self.base.loads_text_part_alone else {}
        return same_class | {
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

    def lora_arguments(self, model: Any, adapter: Path | None, seed: int) -> dict[str, Any]:
        stored, targets = adapter and adapter_config(adapter), self.lora["target_modules"]
        if targets == "all-linear":
            targets = list(dict.fromkeys(name.rpartition(".")[2] for name in language_layers(model)))
            if adapter is not None:  # the first release left out some, such as Phi's fused ones
                held = _layers_in(adapter)
                targets = [each for each in targets if each in held] or targets
        return {
            "r": self.lora["r"],
            "lora_alpha": stored.lora_alpha if stored else self.lora["lora_alpha"],
            "use_rslora": stored.use_rslora if stored else self.lora.get("use_rslora", False),
            "target_modules": targets,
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
        model = FastLanguageModel.get_peft_model(model, **self.lora_arguments(model, adapter, seed))
        if adapter is not None:
            try:
                load_adapter_weights(model, adapter)
            except InputError as error:
                raise InputError(
                    f"{error}, as Unsloth builds it; go on with --set backend=transformers"
                ) from error
        return model

    @property
    def _checkpointing(self) -> str | bool:
        return "unsloth" if self.profile.gradient_checkpointing else False


def _layers_in(adapter: Path) -> set[str]:
    names = load_file(adapter / ADAPTER_FILES[1])
    return {name.partition(".lora_")[0].rpartition(".")[2] for name in names}


def reserve_pad_token(base: PretrainedModel) -> None:
    """Unsloth's loss drops each token that equals the padding, so that must be one with no other use."""
    chat, tokenizer = base.chat, base.chat.tokenizer
    in_use, embeddings = chat.every_mark() | chat.stop_ids, base.config.get_text_config().vocab_size
    added = tokenizer.added_tokens_decoder
    special = [token for token in added if added[token].special and token < embeddings]
    spare = [token for token in (tokenizer.pad_token_id, *reversed(special)) if token not in in_use]
    if not spare:
        raise InputError(
            f"model {base.name}: has no special token to spare as Unsloth's padding; "
            "use --set backend=transformers"
        )
    tokenizer.pad_token_id = spare[0]


def repeat_shared_heads() -> None:
    """Unsloth's decoders leave shared heads to SDPA, which without flash attention takes its fp32 kernel.

    Each family's module has its own copy of the switch.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith("unsloth.models.") and hasattr(module, "SDPA_HAS_GQA"):
            vars(module)["SDPA_HAS_GQA"] = False


def takes_a_cache(model: Any) -> bool:
    """For a family with no decoder of Unsloth's own, its `generate` insists on a static cache."""
    return bool(model.get_base_model().generate.__name__ != "unsloth_base_fast_generate")
