"""New LoRA adapters, and a recipe's `lora:` block checked against PEFT and the model."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from pydantic import Field, PositiveFloat, PositiveInt

from dispatchlab.errors import InputError, unknown
from dispatchlab.files import Record, validate
from dispatchlab.lm.linear import quicken_linear_layers

_FIXED = {"task_type": "CAUSAL_LM", "peft_type": "LORA", "bias": "none", "inference_mode": False}
_WHY_FIXED = (
    "every stage loads the unchanged base model, and trains only low-rank matrices on its linear layers"
)
_PLAIN_STARTS = (True, "gaussian", "orthogonal")


class _Choices(Record):
    """PEFT's arguments that a recipe may set. PEFT itself checks no types."""

    r: PositiveInt
    lora_alpha: PositiveFloat
    target_modules: str | list[str]
    exclude_modules: str | list[str] | None = None
    lora_dropout: float = Field(default=0, ge=0, lt=1)
    use_rslora: bool = False
    use_dora: bool = False
    init_lora_weights: bool | str = True
    layers_to_transform: int | list[int] | None = None
    layers_pattern: str | list[str] | None = None
    rank_pattern: dict[str, PositiveInt] = Field(default_factory=dict)
    alpha_pattern: dict[str, PositiveFloat] = Field(default_factory=dict)

    model_config = Record.model_config | {"strict": True}


def new_adapter_config(lora: Mapping[str, Any]) -> LoraConfig:
    return LoraConfig(**{**lora, "task_type": "CAUSAL_LM"})


def with_new_adapter(model: Any, lora: Mapping[str, Any], seed: int) -> Any:
    torch.manual_seed(seed)
    model = get_peft_model(model, new_adapter_config(_for_language_alone(lora, model)))
    quicken_linear_layers(model)
    return model


def language_layers(model: Any) -> dict[str, torch.nn.Linear]:
    """The linear layers that text runs through, less the head."""
    head, within = model.get_output_embeddings(), _language_model(model)
    return {
        name: each
        for name, each in model.named_modules()
        if isinstance(each, torch.nn.Linear) and each is not head and name.startswith(within)
    }


def _language_model(model: Any) -> str:
    """How its layers' names begin, where the model also has parts for images or sound."""
    if model.config.get_text_config() is model.config:
        return ""
    return next(f"{name}." for name, each in model.named_modules() if each is model.get_decoder())


def _for_language_alone(lora: Mapping[str, Any], model: Any) -> Mapping[str, Any]:
    """The other parts would get no gradient, and several processes would wait for one."""
    if not (within := _language_model(model)):
        return lora
    given = lora.get("exclude_modules") or []
    patterns = [given] if isinstance(given, str) else [rf"(.*\.)?{re.escape(each)}" for each in given]
    return {**lora, "exclude_modules": "|".join([f"(?!{re.escape(within)}).*", *patterns])}


def check_lora(lora: Mapping[str, Any], model: Any) -> None:
    """Refuse what PEFT would refuse, or ignore. `model` needs no weights, and is used up."""
    known = [each.name for each in fields(LoraConfig)]
    for key, value in lora.items():
        if key not in known:
            raise InputError(f"lora: {unknown('key', key, known)}")
        if key not in _Choices.model_fields and value != _FIXED.get(key):
            raise InputError(f"lora.{key}: can't be set here, since {_WHY_FIXED}")
    choices = validate(_Choices, {key: lora[key] for key in lora if key in _Choices.model_fields}, "lora")
    if choices.init_lora_weights not in _PLAIN_STARTS:
        raise InputError(f"lora.init_lora_weights: must be true, gaussian or orthogonal, since {_WHY_FIXED}")
    if choices.init_lora_weights == "orthogonal" and any(
        r % 2 for r in (choices.r, *choices.rank_pattern.values())
    ):
        raise InputError("lora.init_lora_weights: orthogonal needs even ranks")
    if choices.layers_to_transform is not None and isinstance(choices.target_modules, str):
        raise InputError("lora.layers_to_transform: needs a list of target_modules, such as [q_proj, v_proj]")
    _check_layers(choices, model)


def _check_layers(choices: _Choices, model: Any) -> None:
    linear = language_layers(model)
    endings = dict.fromkeys(name.rpartition(".")[2] for name in linear)
    # PEFT is content if any one of a list matches.
    for target in choices.target_modules if isinstance(choices.target_modules, list) else ():
        if not any(f".{name}".endswith(f".{target}") for name in linear):
            raise InputError(f"lora.target_modules: {unknown('linear layer', target, endings)}")
    try:
        lora = choices.model_dump(exclude={"init_lora_weights", "use_dora"})
        config = new_adapter_config(_for_language_alone(lora, model))
        with torch.device("meta"), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*(_pattern|exclude_modules)")  # of a name that matches nothing
            adapted: Any = get_peft_model(model, config)
    except (ValueError, TypeError, re.error, Warning) as error:
        raise InputError(f"lora: {error}") from error
    if other := set(adapted.targeted_module_names) - set(linear) if linear else None:
        raise InputError(f"lora.target_modules: matches {min(other)}, but {_WHY_FIXED}")
