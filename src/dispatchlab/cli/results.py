"""What to do with a run: the commands `report` and `dashboard`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dispatchlab.cli.options import Overrides
from dispatchlab.cli.output import note
from dispatchlab.config import load_curriculum
from dispatchlab.errors import InputError
from dispatchlab.extras import require_wandb
from dispatchlab.files import write_text
from dispatchlab.report.reading import RunRecord
from dispatchlab.runs import RunFolder
from dispatchlab.stage import Stage
from dispatchlab.train.backends.startup import require_training_stack

RunDir = Annotated[Path, Argument(metavar="RUN_DIR", help="The folder that `train` wrote.")]


def report(
    run_dir: RunDir,
    other: Annotated[
        Path | None,
        Argument(
            metavar="[RUN_B]",
            help="A second run, to compare with the first. Either may then be a stage's folder.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", dir_okay=False, help="By default RUN_DIR/report.html, or RUN_B/comparison.html."
        ),
    ] = None,
) -> None:
    """Write one HTML page on what a run has learned, or on how two differ. A run may still be training."""
    from dispatchlab.report.page import render_report
    from dispatchlab.report.two_runs import render_comparison

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report's name must end in .html")
    if other is None:
        output, page = output or run_dir / "report.html", render_report(RunRecord(open_run(run_dir)))
    else:
        a, b = _run_or_stage(run_dir), _run_or_stage(other)
        output, page = output or b.folder.path / "comparison.html", render_comparison(a, b)
    write_text(output, page)
    note(f"Wrote {output}")


def _run_or_stage(path: Path) -> RunRecord:
    """A stage's folder stands for its run, up to that stage."""
    stage = Stage.named(path.name)
    if stage is None or not (path / "config.json").is_file():
        return RunRecord(open_run(path))
    run = RunRecord(open_run(path.parent), last=stage)
    if stage not in run.results:
        raise InputError(f"{path}: has not finished, so it has no score to compare")
    return run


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
    require_wandb("The dashboard")
    from dispatchlab.integrations.dashboard import build_workspace, save_workspace

    if not dry_run:
        print(save_workspace(entity, project, recipe))
        return
    for section in build_workspace(entity or "", project, recipe).sections:
        titles = (getattr(panel, "title", None) or panel.table_name for panel in section.panels)
        print(f"{section.name}: {', '.join(titles)}")


def open_run(path: Path) -> RunFolder:
    run = RunFolder(path)
    if not any((run.stage(each).path / "config.json").is_file() for each in run.stages()):
        raise InputError(f"{path}: is not a run folder, since no stage in it has a config.json")
    return run
