"""The `export` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from dispatchlab.cli.output import note
from dispatchlab.cli.results import RunDir, open_run
from dispatchlab.errors import InputError, unknown
from dispatchlab.stage import BASE
from dispatchlab.train.backends.startup import require_training_stack


def export(
    run_dir: RunDir,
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
) -> None:
    """Write a merged model with its tokenizer, chat template and card."""
    run = open_run(run_dir)
    trained = {each.name: run.stage(each) for each in run.stages() if each != BASE}
    if best:
        ready = {name: folder for name, folder in trained.items() if folder.best()}
        if not ready:
            raise InputError(f"{run_dir}: no phase has kept a best checkpoint; train with --set val_steps=N")
    else:
        ready = {name: folder for name, folder in trained.items() if folder.stored_result()}
        if not ready:
            raise InputError(f"{run_dir}: no stage has finished training yet, so there is no adapter")
    if stage is not None and stage not in ready:
        kind = "stage with a best checkpoint" if best else "finished stage"
        raise InputError(f"--stage: {unknown(kind, stage, ready)}")
    folder = ready[stage or list(ready)[-1]]
    if output.is_file() or any(output.glob("*")):
        raise InputError(f"{output}: is not an empty folder; choose another")
    if (config := folder.config()) is None:
        raise InputError(f"{run_dir}: the stage's config.json is missing")
    require_training_stack()
    from dispatchlab.integrations.export import check_push, export_model, push

    if hub_id is not None:
        check_push(hub_id)
    kept = folder.best() if best else None
    export_model(run, config, output.resolve(), precision, adapter_only, kept)
    moment = f"step {kept[0].step} of {config.stage}" if kept else config.stage
    note(f"Wrote the {'adapter' if adapter_only else 'model'} after {moment} to {output}")
    if hub_id is not None:
        note(f"Uploaded it to {push(output, hub_id)}")
