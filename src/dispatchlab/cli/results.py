"""What to do with a run: the commands `report`, `export` and `dashboard`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dispatchlab.cli.options import Overrides
from dispatchlab.cli.output import note
from dispatchlab.config import load_curriculum
from dispatchlab.errors import InputError, unknown
from dispatchlab.files import write_text
from dispatchlab.runs import RunFolder
from dispatchlab.stage import BASE
from dispatchlab.train.backends.startup import require_training_stack

RunDir = Annotated[Path, Argument(metavar="RUN_DIR", help="The folder that `train` wrote.")]


def report(
    run_dir: RunDir,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="By default RUN_DIR/report.html.")
    ] = None,
) -> None:
    """Write one HTML page on what a run has learned. It works offline, and while the run goes on."""
    from dispatchlab.report.page import render_report

    output = output or run_dir / "report.html"
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report's name must end in .html")
    write_text(output, render_report(_open(run_dir)))
    note(f"Wrote {output}")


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
    run = _open(run_dir)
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


def dashboard(
    entity: Annotated[str | None, Option(envvar="WANDB_ENTITY", help="By default your own.")] = None,
    project: Annotated[str, Option(envvar="WANDB_PROJECT")] = "dispatchlab",
    curriculum: Annotated[
        str | None, Option(metavar="NAME|FILE", help="Add panels for its own rewards and faults.")
    ] = None,
    overrides: Overrides = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the panels, and save nothing.")] = False,
) -> None:
    """Save a Weights & Biases workspace with the rewards, penalties and val scores."""
    recipe = load_curriculum(curriculum or "shipment", overrides or ())
    require_training_stack()
    from dispatchlab.integrations.dashboard import build_workspace, save_workspace

    if not dry_run:
        print(save_workspace(entity, project, recipe))
        return
    for section in build_workspace(entity or "", project, recipe).sections:
        titles = (getattr(panel, "title", None) or panel.table_name for panel in section.panels)
        print(f"{section.name}: {', '.join(titles)}")


def _open(path: Path) -> RunFolder:
    run = RunFolder(path)
    if not any((run.stage(each).path / "config.json").is_file() for each in run.stages()):
        raise InputError(f"{path}: is not a run folder, since no stage in it has a config.json")
    return run
