"""The command line. torch is imported only once a model is needed."""

import logging
import sys
from collections.abc import Sequence

import typer

from dispatchlab.cli import (
    auditing,
    dispatching,
    doctor,
    exporting,
    playing,
    results,
    scoring,
    serving,
    solving,
    task_sources,
    training,
)
from dispatchlab.cli.output import note
from dispatchlab.errors import InputError, TrainingError
from dispatchlab.terminal import escape_what_stdout_lacks

__all__ = ["main"]

app = typer.Typer(
    help="Fine-tune language models with GRPO to do logistics work.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("train")(training.train)
app.command("doctor")(doctor.doctor)
app.command("tasks")(task_sources.write_tasks)
app.command("dispatch")(dispatching.dispatch)
app.command("solve")(solving.solve)
app.command("grade")(scoring.grade)
app.command("eval")(scoring.evaluate_policies)
app.command("audit")(auditing.audit)
app.command("report")(results.report)
app.command("export")(exporting.export)
app.command("dashboard")(results.dashboard)
app.command("play")(playing.play_by_hand)
app.command("serve")(serving.serve)


def main(arguments: Sequence[str] | None = None) -> None:
    # PEFT imports bitsandbytes, which on a CPU with bf16 warns of a 4-bit kernel that it can do without.
    logging.getLogger("bitsandbytes.backends.cpu").setLevel(logging.ERROR)
    escape_what_stdout_lacks()
    try:
        app(arguments, prog_name="dispatchlab")
    except (InputError, OSError, TrainingError) as error:
        note(f"error: {error}")
        sys.exit(1 if isinstance(error, TrainingError) else 2)
