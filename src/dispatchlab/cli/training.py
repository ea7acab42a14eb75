"""The `train` command."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from dispatchlab.cli.options import CurriculumName, ModelName, Overrides, ProfileName
from dispatchlab.cli.output import note
from dispatchlab.errors import InputError
from dispatchlab.files import parse_json
from dispatchlab.train import grpo
from dispatchlab.train.planning.request import as_overrides

_TASKS = "FILE|HUB_ID[:CONFIG[:SPLIT]]"


def train(
    phase: Annotated[
        str, Option(metavar="warmstart|N|all", help="Missing earlier stages are trained first.")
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
    trial: Annotated[
        str | None, Option(metavar="JSON", help="More settings, as the object that `wandb agent` passes.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check everything and print the steps and tokens.")
    ] = False,
) -> None:
    """Train a warm start and the phases of GRPO. The same command goes on where it stopped."""
    chosen = {} if trial is None else parse_json(trial, "--trial")
    if not isinstance(chosen, dict):
        raise InputError("--trial: expected a JSON object of keys and values")
    with _stopping_cleanly():
        grpo.train(
            curriculum,
            profile,
            phase=phase,
            model=model,
            settings=[*as_overrides(overrides, save_steps=save_steps), *as_overrides(chosen)],
            tasks=tasks,
            eval_tasks=eval_tasks,
            output_dir=output_dir,
            max_steps=max_steps,
            init_from=init_from,
            restart=restart,
            dry_run=dry_run,
        )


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
