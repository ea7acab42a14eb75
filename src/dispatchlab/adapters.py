"""What an adapter's folder holds: PEFT's two files and the prompt it was trained on. And a model's digest."""

import shutil
from hashlib import sha256
from pathlib import Path

from dispatchlab.envs import Prompt
from dispatchlab.files import parse_json, read_text, validate, write_text

ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
PROMPT_FILE = "dispatchlab_prompt.json"
_PIECES, _PIECE_BYTES = 64, 4096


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


def model_digest(name: str) -> str | None:
    """Of pieces from all over a model folder's weights, since the whole would take minutes to read."""
    files = sorted(each for suffix in ("safetensors", "bin") for each in Path(name).glob(f"*model*.{suffix}"))
    if not (files and (Path(name) / "config.json").is_file()):
        return None
    digest = sha256()
    for path in files:
        size = path.stat().st_size
        with path.open("rb") as file:
            for piece in range(_PIECES):
                file.seek(size * piece // _PIECES)
                digest.update(file.read(_PIECE_BYTES))
    return digest.hexdigest()
