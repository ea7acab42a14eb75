"""An adapter, alone or merged into its base model, for transformers, Ollama, llama.cpp and the Hub."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from httpx import HTTPError
from huggingface_hub import HfApi, get_token
from huggingface_hub.utils import validate_repo_id
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from dispatchlab.adapters import ADAPTER_FILES, model_digest, record_prompt
from dispatchlab.errors import InputError
from dispatchlab.files import parse_json, read_text, write_text
from dispatchlab.integrations.export_source import ExportSource
from dispatchlab.integrations.model_card import CARD_FILE, model_card
from dispatchlab.integrations.model_usage import TEMPLATE_FILE, Contents
from dispatchlab.integrations.modelfile import modelfile
from dispatchlab.integrations.older_formats import add_older_formats
from dispatchlab.lm.adapter_loading import with_adapter
from dispatchlab.lm.hardware import DTYPES
from dispatchlab.lm.loading import PretrainedModel, adapter_config
from dispatchlab.lm.stored_model import find_base_model, template_warning

Note = Callable[[str], None]


def export_model(
    source: ExportSource, output: Path, precision: str, adapter_only: bool, model: str | None, note: Note
) -> None:
    """`model` stands in for the base model that the adapter names. The folder appears whole or not at all."""
    output.parent.mkdir(parents=True, exist_ok=True)
    save = _save_adapter if adapter_only else _save_merged
    with TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as scratch:
        draft = Path(scratch) / "model"
        try:
            contents = save(source, model, DTYPES[precision], draft, note)
        except SafetensorError as error:
            raise InputError(f"{output}: can't be written. Is the disk full? ({error})") from error
        write_text(draft / CARD_FILE, model_card(source, contents, note))
        record_prompt(draft, source.prompt)
        for weights in draft.glob("*.safetensors"):  # written for their owner alone, and a server is another
            shutil.copymode(draft / CARD_FILE, weights)
        draft.rename(output)


def _trained_model(source: ExportSource) -> str:
    named: str | None = adapter_config(source.adapter).base_model_name_or_path
    return source.training.config.profile.model if source.training else named or ""


def _open_base(source: ExportSource, model: str | None, note: Note) -> PretrainedModel:
    if not (trained := _trained_model(source)) and not model:
        raise InputError(f"{source.adapter}: names no base model; give it with --model")
    name = model or find_base_model(trained, source.adapter, note)
    base = PretrainedModel.open(name, source.prompt.thinking)
    digest = source.training and source.training.config.model_digest
    if digest and model_digest(name) not in (None, digest):
        note(f"Warning: the weights in {name} are not those that the adapter was trained on.")
    if warning := template_warning(source.adapter, base.chat):
        note(warning)
    return base


def _save_adapter(
    source: ExportSource, model: str | None, dtype: torch.dtype, folder: Path, note: Note
) -> Contents:
    config_file, weights_file = ADAPTER_FILES
    name, base = _trained_model(source), None
    try:
        base = _open_base(source, model, note)
    except InputError as error:
        if model:
            raise
        note(f"The export lacks the chat template, since the base model can't be opened: {error}")
    if base:
        name = base.name
        with_adapter(base.skeleton(), source.adapter)
        write_text(folder / TEMPLATE_FILE, base.chat.template)
    config = parse_json(read_text(source.adapter / config_file), str(source.adapter / config_file))
    write_text(folder / config_file, json.dumps(config | {"base_model_name_or_path": name}, indent=2) + "\n")
    tensors = {key: tensor.to(dtype) for key, tensor in load_file(source.adapter / weights_file).items()}
    save_file(tensors, folder / weights_file, metadata={"format": "pt"})
    return Contents(name, base, merged=False)


def _save_merged(
    source: ExportSource, model: str | None, dtype: torch.dtype, folder: Path, note: Note
) -> Contents:
    base = _open_base(source, model, note)
    _merge(base, source.adapter).to(dtype).save_pretrained(folder)
    base.chat.tokenizer.save_pretrained(folder)
    add_older_formats(folder, base.name)
    if for_ollama := modelfile(base.chat, base.context):
        write_text(folder / "Modelfile", for_ollama)
    else:
        note(
            "The export has no Modelfile: its chat template does more than put fixed text round each "
            f"message, so Ollama can't be given it. llama-server and vLLM read it from {TEMPLATE_FILE}."
        )
    return Contents(base.name, base, merged=True, has_modelfile=bool(for_ollama))


def _merge(base: PretrainedModel, adapter: Path) -> Any:
    """In fp32, or much of the adapter would be rounded away twice. Few GPUs have room for that."""
    if base.quantisation not in (None, "bitsandbytes", "mxfp4"):
        raise InputError(
            f"model {base.name}: nothing can be merged into weights quantised by {base.quantisation}. "
            "Name the model that they were made from with --model, or export with --adapter."
        )
    if adapter_config(adapter).is_prompt_learning:
        raise InputError(f"{adapter}: holds a learned prompt, which can't be merged; export with --adapter")
    model = base.load("fp32", on_cpu=True)
    if base.quantisation == "bitsandbytes":
        model = model.dequantize(torch.float32)
    if base.quantisation:
        model._weight_conversions = None  # or saving would try to undo the unpacking of the weights
    return with_adapter(model, adapter).merge_and_unload()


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
