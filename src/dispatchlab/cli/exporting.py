"""The `export` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dispatchlab.cli.output import note
from dispatchlab.errors import InputError
from dispatchlab.integrations.export_source import find_source
from dispatchlab.train.backends.startup import require_training_stack


def export(
    folder: Annotated[
        Path, Argument(metavar="RUN_DIR|ADAPTER", help="A run, one of its stages, or any adapter's folder.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    stage: Annotated[str | None, Option(help="By default the last that has finished.")] = None,
    best: Annotated[
        bool,
        Option("--best", help="The phase's best checkpoint on val, and not its last. It needs val_steps."),
    ] = False,
    precision: Annotated[
        Literal["fp32", "bf16", "fp16"],
        Option(help="Half precision halves the size, and rounds the weights."),
    ] = "fp32",
    adapter_only: Annotated[
        bool, Option("--adapter", help="Write the adapter alone, which is far smaller, and merge nothing.")
    ] = False,
    hub_id: Annotated[
        str | None, Option("--push", metavar="HUB_ID", help="Upload it too. A new repository is private.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="HUB_ID|PATH", help="The base model, if it is not where it was trained.")
    ] = None,
) -> None:
    """Write a merged model with its tokenizer, chat template, card and Ollama Modelfile."""
    source = find_source(folder, stage, best)
    if output.is_file() or any(output.glob("*")):
        raise InputError(f"{output}: is not an empty folder; choose another")
    require_training_stack()
    from dispatchlab.integrations.export import check_push, export_model, push

    if hub_id is not None:
        check_push(hub_id)
    if model and Path(model).is_dir():
        model = str(Path(model).resolve())
    export_model(source, output.resolve(), precision, adapter_only, model, note)
    origin = f"after {source.training.moment}" if source.training else f"from {folder}"
    note(f"Wrote the {'adapter' if adapter_only else 'model'} {origin} to {output}")
    if hub_id is not None:
        note(f"Uploaded it to {push(output, hub_id)}")
