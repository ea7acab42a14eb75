"""What a model's folder or Hub repository says about it, before any weights are loaded."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from httpx import HTTPError
from huggingface_hub import snapshot_download

from dispatchlab.adapters import ADAPTER_FILES, PROMPT_FILE, model_digest, recorded_prompt
from dispatchlab.envs import Prompt
from dispatchlab.errors import InputError
from dispatchlab.files import parse_yaml_mapping, read_text
from dispatchlab.runs import stage_config_in
from dispatchlab.stage_config import StageConfig

if TYPE_CHECKING:
    from dispatchlab.lm.chat import ChatFormat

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
    if stage := _stage_of(folder):  # a checkpoint holds no record of its own
        return stage.prompt
    if (folder / ADAPTER_FILES[0]).is_file() or _is_our_export(folder):
        return Prompt(style="terse")
    return None


def template_warning(folder: Path, chat: "ChatFormat") -> str | None:
    """For trained weights from before thinking was a setting, where their prompt is no longer the same."""
    stage = _stage_of(folder)
    is_current = recorded_prompt(folder) or (stage and "thinking" in stage.profile.model_fields_set)
    if is_current or not chat.changes_prompt:
        return None
    return (
        f"Warning: {folder} was probably trained on its model's own chat template, and now gets a prompt "
        "that differs from it, as docs/models.md describes. Its earlier scores may no longer hold."
    )


def find_base_model(name: str, adapter: Path, note: Callable[[str], None]) -> str:
    """`name`, unless that folder has since been moved together with the adapter. Then its new place."""
    old, stage = Path(name), _stage_of(adapter)
    if not old.is_absolute() or old.exists():
        return name
    endings = [Path(*old.parts[start:]) for start in range(1, len(old.parts))]
    for ending, above in product(endings, adapter.resolve().parents):
        if _may_be_base(above / ending, stage.model_digest if stage else None):
            note(f"The base model {name} is gone, so {above / ending} is taken for it.")
            return str(above / ending)
    raise InputError(
        f"{adapter}: its base model {name} is gone. Give its new place as base_model_name_or_path in "
        f"{ADAPTER_FILES[0]}, or to `train` and `export` as --model."
    )


def _may_be_base(folder: Path, digest: str | None) -> bool:
    """An export may have the same name, and would get the adapter a second time."""
    found = model_digest(str(folder))
    return found == digest if digest else found is not None and trained_prompt(folder) is None


def _stage_of(adapter: Path) -> StageConfig | None:
    return stage_config_in(adapter.resolve().parent) if holds_adapter_alone(adapter) else None


def _is_our_export(folder: Path) -> bool:
    try:
        header = _CARD_HEADER.match(read_text(folder / _CARD))
        tags = parse_yaml_mapping(header[1], _CARD, "its header").get("tags") if header else None
    except InputError:  # every card of ours can be read
        return False
    return isinstance(tags, list) and "dispatchlab" in tags
