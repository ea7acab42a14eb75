"""Opening a model. All but the weights can be read, and refused, first."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from jinja2 import TemplateError
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from dispatchlab.config import Precision
from dispatchlab.envs import Message
from dispatchlab.errors import InputError
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.hardware import DTYPES, has_gpu, resolve_precision
from dispatchlab.lm.linear import quicken_linear_layers
from dispatchlab.runs import ADAPTER_FILES


@dataclass(frozen=True)
class BaseModel:
    name: str
    chat: ChatFormat
    context: int

    @classmethod
    def open(cls, name: str) -> "BaseModel":
        try:
            config = AutoConfig.from_pretrained(name).get_text_config()
            tokenizer = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise _unloadable(name, error) from error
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

    def load(self, precision: Precision, adapter: str | Path | None = None, trainable: bool = False) -> Any:
        try:
            model: Any = AutoModelForCausalLM.from_pretrained(
                self.name, dtype=DTYPES[resolve_precision(precision)]
            )
        except (OSError, SafetensorError) as error:
            raise _unloadable(self.name, error) from error
        # TRL takes its idea of a finished reply from here, and it must agree with the sampler's.
        model.generation_config.eos_token_id = sorted(self.chat.stop_ids)
        if adapter is not None:
            model = PeftModel.from_pretrained(model, str(adapter), is_trainable=trainable, torch_device="cpu")
        quicken_linear_layers(model)
        return model.to(torch.cuda.current_device() if has_gpu() else "cpu")

    def load_for_training(
        self, precision: Precision, adapter: str | Path | None, rank: int, seed: int
    ) -> Any:
        """With `adapter`, or with a new one that changes nothing yet."""
        if adapter is not None:
            return self.load(precision, adapter, trainable=True)
        model = self.load(precision)
        torch.manual_seed(seed)
        lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        model = get_peft_model(model, lora)
        quicken_linear_layers(model)
        return model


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


def _unloadable(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"model {name}: not a model folder or a Hub id that can be loaded: {cause}")
