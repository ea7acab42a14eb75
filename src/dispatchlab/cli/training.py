"""The `train` command."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from dispatchlab.cli.options import CurriculumName, ModelName, Overrides, ProfileName
from dispatchlab.cli.output import note
from dispatchlab.cli.stack import as_overrides, check_backend, open_profile, require_training_stack
from dispatchlab.config import load_curriculum
from dispatchlab.errors import TrainingError
from dispatchlab.train.run_plan import Request, plan_run

_TASKS = "FILE|HUB_ID[:CONFIG[:SPLIT]]"


def train(
    phase: Annotated[
        str, Option(metavar="warmstart|1..4|all", help="Missing earlier stages are trained first.")
    ] = "all",
    curriculum: CurriculumName = "shipment",
    profile: ProfileName = None,
    model: ModelName = None,
    tasks: Annotated[
        str | None, Option(metavar=_TASKS, help="Train on these, not on generated tasks.")
    ] = None,
    eval_tasks: Annotated[str | None, Option(metavar=_TASKS, help="Score each stage on these.")] = None,
    output_dir: Annotated[Path | None, Option(help="By default runs/<curriculum>-<model>.")] = None,
    max_steps: Annotated[int | None, Option(min=1, help="Caps every stage.")] = None,
    save_steps: Annotated[int | None, Option(min=1, help="Steps between checkpoints.")] = None,
    init_from: Annotated[
        str | None,
        Option(metavar="base|PATH", help="Start the phase from here, and skip the stages before it."),
    ] = None,
    restart: Annotated[
        bool, Option("--restart", help="Begin again. The old stages are moved aside.")
    ] = False,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check everything and print the steps and tokens.")
    ] = False,
) -> None:
    """Train a warm start and four GRPO phases. The same command goes on where it stopped."""
    settings = as_overrides(overrides, model=model, save_steps=save_steps)
    with _stopping_cleanly():
        what, where = load_curriculum(curriculum, settings), open_profile(profile, settings)
        request = Request(what, where, phase, tasks, eval_tasks, output_dir, max_steps, init_from, restart)
        plan = plan_run(request)
        check_backend(where, what)
        require_training_stack(unsloth=where.backend == "unsloth")
        from dispatchlab.train.curriculum_run import run_curriculum

        try:
            run_curriculum(plan, dry_run)
        except OSError as error:
            raise TrainingError(
                f"{error}. The last whole checkpoint in {plan.run.path} is unharmed."
            ) from error


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A scheduler's SIGTERM unwinds as Ctrl-C does, so that logs are closed and the terminal is restored."""
    cause = signal.SIGINT

    def interrupt(*_: object) -> None:
        nonlocal cause
        cause = signal.SIGTERM
        raise KeyboardInterrupt

    usual = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        note("Interrupted. The same command, without --restart, goes on from the last checkpoint.")
        raise Exit(128 + cause) from None
    finally:
        signal.signal(signal.SIGTERM, usual)
