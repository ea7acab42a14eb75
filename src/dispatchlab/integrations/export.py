"""A run's adapter, alone or merged into its base model, for plain transformers and the Hub."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from httpx import HTTPError
from huggingface_hub import HfApi, get_token
from huggingface_hub.utils import validate_repo_id
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from dispatchlab.adapters import ADAPTER_FILES, find_base_model, record_prompt
from dispatchlab.errors import InputError
from dispatchlab.files import write_bytes
from dispatchlab.integrations.model_card import model_card
from dispatchlab.lm.hardware import DTYPES
from dispatchlab.lm.loading import PretrainedModel, adapter_config
from dispatchlab.runs import BestCheckpoint, RunFolder
from dispatchlab.stage_config import StageConfig


def export_model(
    run: RunFolder,
    config: StageConfig,
    output: Path,
    precision: str,
    adapter_only: bool = False,
    best: tuple[BestCheckpoint, Path] | None = None,
) -> None:
    """The folder appears whole or not at all."""
    adapter = best[1] if best else run.stage(config.stage).adapter
    if adapter_config(adapter) is None:
        raise InputError(f"{adapter}: is missing; choose another --stage")
    card = model_card(run, config, merged=not adapter_only, best=best[0] if best else None)
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as scratch:
        draft = Path(scratch) / "model"
        try:
            if adapter_only:
                _save_adapter(adapter, DTYPES[precision], draft)
            else:
                name = find_base_model(config.profile.model, adapter)
                _save_merged(
                    PretrainedModel.open(name, config.prompt.thinking), adapter, DTYPES[precision], draft
                )
        except SafetensorError as error:
            raise InputError(f"{output}: can't be written. Is the disk full? ({error})") from error
        (draft / "README.md").write_text(card, encoding="utf-8")
        record_prompt(draft, config.prompt)
        draft.rename(output)


def _save_adapter(adapter: Path, dtype: torch.dtype, folder: Path) -> None:
    config, weights = ADAPTER_FILES
    folder.mkdir()
    tensors = {name: tensor.to(dtype) for name, tensor in load_file(adapter / weights).items()}
    save_file(tensors, folder / weights, metadata={"format": "pt"})
    write_bytes(folder / config, (adapter / config).read_bytes())


def _save_merged(base: PretrainedModel, adapter: Path, dtype: torch.dtype, folder: Path) -> None:
    # Merged in fp32, since half precision would round much of the adapter away twice.
    model = base.load("fp32", adapter).merge_and_unload().to(dtype)
    tokenizer = base.chat.tokenizer
    tokenizer.chat_template = base.chat.template
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def check_push(hub_id: str) -> None:
    try:
        validate_repo_id(hub_id)
    except ValueError as error:
        raise InputError(f"--push {hub_id}: {error}") from error
    if get_token() is None:
        raise InputError(
            "--push: not logged in to the Hugging Face Hub; run `hf auth login`, or set HF_TOKEN"
        )


def push(folder: Path, hub_id: str) -> str:
    """Return the model's address. A new repository is private, since its data's licence may call for that."""
    api = HfApi()
    try:
        address = api.create_repo(hub_id, private=True, exist_ok=True)
        api.upload_folder(repo_id=address.repo_id, folder_path=folder)
    except (OSError, HTTPError, ValueError) as error:
        raise InputError(
            f"--push {hub_id}: {error}\nThe model is whole in {folder}; `hf upload` can send it from there."
        ) from error
    return str(address)
