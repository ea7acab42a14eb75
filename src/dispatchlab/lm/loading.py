"""Opening a model. All but the weights can be read, and refused, first."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from jinja2 import TemplateError
from peft import PeftConfig, PeftModel
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.config import Precision
from dispatchlab.envs import Message
from dispatchlab.errors import InputError
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.hardware import DTYPES, has_gpu, resolve_precision
from dispatchlab.lm.linear import quicken_linear_layers

_LOG_IN = "log in with `hf auth login` or HF_TOKEN"


@dataclass(frozen=True)
class PretrainedModel:
    name: str
    chat: ChatFormat
    context: int

    @classmethod
    def open(cls, name: str) -> "PretrainedModel":
        try:
            config = AutoConfig.from_pretrained(name).get_text_config()
            tokenizer = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise unloadable(name, error) from error
        eos_ids = _as_list(getattr(config, "eos_token_id", None))
        with suppress(OSError):  # the file is optional
            eos_ids += _as_list(GenerationConfig.from_pretrained(name).eos_token_id)
        if tokenizer.eos_token is None:
            raise InputError(f"model {name}: its tokenizer has no EOS token, so no reply could end")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        try:
            chat = ChatFormat(tokenizer, eos_ids)
            chat.before_reply([], [Message(role="system", content="?"), Message(role="user", content="?")])
        except TemplateError as error:
            raise InputError(f"model {name}: its chat template refuses our messages: {error}") from error
        return cls(name, chat, getattr(config, "max_position_embeddings", sys.maxsize))

    def load(
        self,
        precision: Precision,
        adapter: str | Path | None = None,
        trainable: bool = False,
        four_bit: bool = False,
    ) -> Any:
        dtype = DTYPES[resolve_precision(precision)]
        device = torch.cuda.current_device() if has_gpu() else "cpu"
        options: dict[str, Any] = {"quantization_config": _nf4(dtype)} if four_bit else {}
        try:
            model: Any = AutoModelForCausalLM.from_pretrained(
                self.name, dtype=dtype, device_map={"": device}, **options
            )
        except (OSError, SafetensorError) as error:
            raise unloadable(self.name, error) from error
        for module in model.modules() if four_bit else ():
            # On some CPUs bitsandbytes would repack a layer when it samples, and it could train no more.
            module.support_avx512bf16_for_cpu = False
        self.prepare_generation(model)
        if adapter is not None:
            model = PeftModel.from_pretrained(model, str(adapter), is_trainable=trainable, torch_device="cpu")
        quicken_linear_layers(model)
        return model

    def prepare_generation(self, model: Any) -> None:
        """Drop the model's own sampling settings, in an export too. TRL reads from here what ends a reply."""
        model.generation_config = GenerationConfig(
            bos_token_id=self.chat.tokenizer.bos_token_id,
            eos_token_id=sorted(self.chat.stop_ids),
            pad_token_id=self.chat.tokenizer.pad_token_id,
        )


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
