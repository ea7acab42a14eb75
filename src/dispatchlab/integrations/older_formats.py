"""What transformers 5 no longer writes, and Ollama, llama.cpp's converter and transformers 4 still read."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file

from dispatchlab.files import read_text, write_text

_SENTENCEPIECE_FILES = ("tokenizer.model", "added_tokens.json")
_IMAGE_FILES = ("preprocessor_config.json", "processor_config.json")


def add_older_formats(folder: Path, base_model: str) -> None:
    """The files that a tokenizer or a model for images no longer saves are copied from `base_model`."""
    takes_images = "vision_config" in _amend(folder / "config.json", _amend_model)
    _amend(folder / "tokenizer_config.json", _amend_tokenizer)
    for name in (*_SENTENCEPIECE_FILES, *(_IMAGE_FILES if takes_images else ())):
        try:
            stored = cached_file(base_model, name)
        except OSError:  # most models lack it
            continue
        if stored:
            shutil.copyfile(stored, folder / name)


def _amend(path: Path, change: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    settings: dict[str, Any] = json.loads(read_text(path))
    change(settings)
    write_text(path, json.dumps(settings, indent=2, sort_keys=True) + "\n")
    return settings


def _amend_model(config: dict[str, Any]) -> None:
    """A reader that finds no `rope_theta` takes 10,000 without a word."""
    config["torch_dtype"] = config["dtype"]
    text = config.get("text_config", config)
    rope = dict(text.get("rope_parameters") or {})
    if text["model_type"] == "gemma3_text":
        text["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = dict(rope["full_attention"])
    if "rope_theta" in rope:
        text["rope_theta"] = rope.pop("rope_theta")
        if "partial_rotary_factor" in rope:
            text["partial_rotary_factor"] = rope.pop("partial_rotary_factor")
        if rope != {"rope_type": "default"}:
            text["rope_scaling"] = rope


def _amend_tokenizer(config: dict[str, Any]) -> None:
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
