"""Opening a model. All but the weights can be read, and refused, first."""

import sys
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from jinja2 import TemplateError
from peft import PeftConfig
from safetensors import SafetensorError, safe_open
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    BitsAndBytesConfig,
    GenerationConfig,
)
from transformers.utils.quantization_config import Mxfp4Config

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.config import Precision
from dispatchlab.errors import InputError
from dispatchlab.lm.adapter_loading import with_adapter
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.hardware import DTYPES, has_gpu, resolve_precision
from dispatchlab.lm.linear import quicken_linear_layers

_LOG_IN = "log in with `hf auth login` or HF_TOKEN"
_ONLY_WITH_IMAGES = ("mistral3", "qwen3_vl")
"""transformers has no class for their text alone, and their whole model serves."""


@dataclass(frozen=True)
class PretrainedModel:
    name: str
    chat: ChatFormat
    context: int
    config: Any
    """As it is stored, with the part for images where there is one."""
    notes: tuple[str, ...] = ()

    @classmethod
    def open(cls, name: str, thinking: bool = False) -> "PretrainedModel":
        try:
            config = AutoConfig.from_pretrained(name)
            tokenizer = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise unloadable(name, error) from error
        if _auto_class(config) is None:
            raise InputError(
                f"model {name}: its architecture, {config.model_type}, is no causal language model that "
                "dispatchlab can run; docs/models.md lists the families"
            )
        text_config = config.get_text_config()
        chat, notes = _chat_format(name, tokenizer, text_config, thinking), []
        if not tokenizer.chat_template:
            notes.append(f"{name} has no chat template, so it gets a plain one, and EOS ends a reply.")
        if thinking and not chat.can_think:
            notes.append(
                f"The chat template of {name} has no thinking to turn on, so `thinking` only makes room."
            )
        tokenizer.chat_template = chat.template  # so that every copy that is saved serves what was trained
        context = getattr(text_config, "max_position_embeddings", sys.maxsize)
        return cls(name, chat, context, config, tuple(notes))

    def skeleton(self, dtype: torch.dtype = torch.float32) -> Any:
        """The model with no weights, which takes no memory."""
        with init_empty_weights():
            model = _auto_class(self.config).from_config(deepcopy(self.config), dtype=dtype)
        model.tie_weights()
        return model

    def load(
        self,
        precision: Precision,
        adapter: str | Path | None = None,
        trainable: bool = False,
        four_bit: bool = False,
        on_cpu: bool = False,
    ) -> Any:
        dtype = DTYPES[resolve_precision(precision)]
        device = torch.cuda.current_device() if has_gpu() and not on_cpu else "cpu"
        options: dict[str, Any] = {"quantization_config": _nf4(dtype)} if four_bit else {}
        if self.quantisation == "mxfp4":  # as gpt-oss is stored. Its kernels have no backward pass.
            options = {"quantization_config": Mxfp4Config(dequantize=True)}
        try:
            model: Any = _auto_class(self.config).from_pretrained(
                self.name, dtype=dtype, device_map={"": device}, **options
            )
        except (OSError, ImportError, SafetensorError) as error:
            raise unloadable(self.name, error) from error
        if self.quantisation == "mxfp4":  # its experts are unpacked to bf16, whatever was asked for
            for weight in model.parameters():
                if weight.dtype == torch.bfloat16:
                    weight.data = weight.data.to(dtype)
        for module in model.modules() if four_bit else ():
            # On some CPUs bitsandbytes would repack a layer when it samples, and it could train no more.
            module.support_avx512bf16_for_cpu = False
        self.prepare_generation(model)
        if adapter is not None:
            model = with_adapter(model, Path(adapter), trainable)
        quicken_linear_layers(model)
        return model

    @property
    def loads_text_part_alone(self) -> bool:
        """As for Qwen3.5, whose layers then have other names than they are stored under."""
        if (
            self.config.get_text_config() is self.config
            or _auto_class(self.config) is not AutoModelForCausalLM
        ):
            return False
        loaded: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(self.config)]
        return loaded.config_class is not type(self.config)

    @property
    def quantisation(self) -> str | None:
        """The method by which its stored weights are quantised, if they are."""
        stored: dict[str, str] = getattr(self.config, "quantization_config", None) or {}
        return stored.get("quant_method")

    def prepare_generation(self, model: Any) -> None:
        """Drop the model's own sampling settings, in an export too. TRL reads from here what ends a reply."""
        model.generation_config = GenerationConfig(
            bos_token_id=self.chat.tokenizer.bos_token_id,
            eos_token_id=sorted(self.chat.stop_ids),
            pad_token_id=self.chat.tokenizer.pad_token_id,
        )


def _auto_class(config: Any) -> Any:
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder:
        return AutoModelForCausalLM
    return AutoModelForImageTextToText if config.model_type in _ONLY_WITH_IMAGES else None


def _chat_format(name: str, tokenizer: Any, config: Any, thinking: bool) -> ChatFormat:
    eos_ids = _as_list(getattr(config, "eos_token_id", None))
    with suppress(OSError):  # the file is optional
        eos_ids += _as_list(GenerationConfig.from_pretrained(name).eos_token_id)
    if tokenizer.eos_token is None:
        raise InputError(f"model {name}: its tokenizer has no EOS token, so no reply could end")
    try:
        chat = ChatFormat(tokenizer, eos_ids, thinking)
        highest = max(chat.every_mark())
    except (TemplateError, TypeError) as error:
        raise InputError(f"model {name}: its chat template refuses our messages: {error}") from error
    if highest >= config.vocab_size:
        raise InputError(
            f"model {name}: its chat template writes {tokenizer.decode([highest])}, which is token "
            f"{highest}, but the model has only {config.vocab_size} embeddings. Resize them and train the "
            "new ones first."
        )
    # Padding is masked, so any token will do that has an embedding.
    paddings = (tokenizer.pad_token_id, tokenizer.eos_token_id, chat.end_of_turn)
    tokenizer.pad_token_id = next(each for each in paddings if each is not None and each < config.vocab_size)
    return chat


def _nf4(dtype: torch.dtype) -> BitsAndBytesConfig:
    """As Unsloth quantises, so that a run can move between the back ends."""
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )


def adapter_config(path: str | Path) -> Any:
    """The PEFT config of the adapter in this folder, or `None` if the folder holds no adapter."""
    config, weights = (Path(path) / name for name in ADAPTER_FILES)
    if not config.is_file():
        return None
    try:
        safe_open(weights, framework="pt")
        return PeftConfig.from_pretrained(str(path))
    except (OSError, ValueError, TypeError, KeyError, SafetensorError) as error:
        raise InputError(f"{path}: the adapter is damaged: {error}") from error


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [ids] if isinstance(ids, int) else list(ids or ())


def unloadable(name: str, error: Exception) -> InputError:
    if isinstance(error.__cause__, GatedRepoError):
        return InputError(f"model {name}: is gated. Accept its terms on its Hub page, and {_LOG_IN}")
    if isinstance(error.__cause__, RepositoryNotFoundError):
        return InputError(
            f"model {name}: no such folder, or model on the Hub. "
            f"Check the spelling; if it is private, {_LOG_IN}"
        )
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"model {name}: not a model folder or a Hub id that can be loaded: {cause}")
