"""What a model's folder or Hub repository says about it, before any weights are loaded."""

import re
from pathlib import Path

from httpx import HTTPError
from huggingface_hub import snapshot_download

from dispatchlab.adapters import ADAPTER_FILES, PROMPT_FILE, recorded_prompt
from dispatchlab.envs import Prompt
from dispatchlab.errors import InputError
from dispatchlab.files import parse_yaml_mapping, read_text

_CARD = "README.md"
_CARD_HEADER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)
_MODEL_CONFIG = "config.json"


def small_files(name: str) -> Path | None:
    """The folder itself, or a copy of a Hub repository's card, configs, prompt record and adapter."""
    if Path(name).is_dir():
        return Path(name)
    try:
        wanted = [_CARD, _MODEL_CONFIG, PROMPT_FILE, *ADAPTER_FILES]
        return Path(snapshot_download(name, allow_patterns=wanted))
    except (OSError, ValueError, HTTPError):  # loading it will say what is wrong
        return None


def holds_adapter_alone(folder: Path) -> bool:
    return (folder / ADAPTER_FILES[0]).is_file() and not (folder / _MODEL_CONFIG).is_file()


def trained_prompt(folder: Path) -> Prompt | None:
    """`None` for a model that dispatchlab didn't train. Before prompts were recorded, all were terse."""
    if recorded := recorded_prompt(folder):
        return recorded
    if (folder / ADAPTER_FILES[0]).is_file() or _is_our_export(folder):
        return Prompt(style="terse")
    return None


def _is_our_export(folder: Path) -> bool:
    try:
        header = _CARD_HEADER.match(read_text(folder / _CARD))
        tags = parse_yaml_mapping(header[1], _CARD, "its header").get("tags") if header else None
    except InputError:  # every card of ours can be read
        return False
    return isinstance(tags, list) and "dispatchlab" in tags
