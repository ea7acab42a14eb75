"""What an adapter's folder holds: PEFT's two files, and the prompt that it was trained on."""

import shutil
from pathlib import Path

from dispatchlab.envs import Prompt
from dispatchlab.files import parse_json, read_text, validate, write_text

ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
PROMPT_FILE = "dispatchlab_prompt.json"


def recorded_prompt(folder: Path) -> Prompt | None:
    """The prompt that the weights in this folder were trained on, or `None` if it holds no record."""
    if not (path := folder / PROMPT_FILE).is_file():
        return None
    return validate(Prompt, parse_json(read_text(path), str(path)), str(path))


def record_prompt(folder: Path, prompt: Prompt) -> None:
    write_text(folder / PROMPT_FILE, prompt.model_dump_json(indent=2) + "\n")


def copy_adapter(source: Path, target: Path, prompt: Prompt | None = None) -> None:
    """The copy appears whole or not at all."""
    draft = target.with_name(f".{target.name}.partial")
    draft.mkdir(exist_ok=True)
    for name in ADAPTER_FILES:
        shutil.copyfile(source / name, draft / name)
    if prompt is not None:
        record_prompt(draft, prompt)
    draft.rename(target)
