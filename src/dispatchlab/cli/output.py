"""Results go to stdout, and all else to stderr."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from threading import Event, Thread

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from dispatchlab.cli.lost_points import print_lost_points
from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation
from dispatchlab.terminal import printable

_MOST_ROWS = 20
_SECONDS_BETWEEN_LINES = 30.0


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Live in a terminal. A log, a pipe or a notebook gets a line now and then."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    over = Event()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        if not console.is_terminal:
            Thread(target=_log_progress, args=(progress, over), daemon=True).start()
        try:
            yield progress
        finally:
            over.set()


def _log_progress(progress: Progress, over: Event) -> None:
    while not over.wait(_SECONDS_BETWEEN_LINES):
        for task in progress.tasks:
            elapsed = timedelta(seconds=round(task.elapsed or 0))
            note(f"{task.description}: {task.completed:.0f} of {task.total:.0f} done after {elapsed}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    columns = [Column(printable(each), justify="right" if n else "left") for n, each in enumerate(header)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def note_failures(policy: str, failures: Mapping[str, str]) -> None:
    for reason, count in Counter(failures.values()).items():
        first = next(task_id for task_id in failures if failures[task_id] == reason)
        more = f" and {count - 1} more" * (count > 1)
        note(f"{policy}: no answer, and so no score, for {first}{more}: {reason}")


def note_cut_off(policy: str, cut_off: int, episodes: int) -> None:
    if cut_off:
        note(
            f"{policy}: {cut_off} of {episodes} episodes ran out of tokens, and count as far as they got. "
            "Raise --max-reply-tokens, unless it is the model's context that is full."
        )


def refuse_to_overwrite(output: Path | None, *inputs: str | Path | None) -> None:
    existing = [each for each in inputs if each and Path(each).exists()]
    if output and output.exists() and any(map(output.samefile, existing)):
        raise InputError(f"{output}: is an input of this command; write to another file")


def print_evaluation(
    evaluation: Evaluation, as_json: bool, points: Mapping[str, tuple[float, float]], every_flaw: bool
) -> None:
    if as_json:
        marks = {"points": {part: got for part, (got, _) in points.items()}} if points else {}
        print(json.dumps(evaluation.to_json() | marks))
        return
    count = len(evaluation.transcripts)
    for transcript in evaluation.transcripts:
        outcome = transcript.facts.outcome
        flaw = "" if outcome.valid else f"  (invalid: {outcome.flaw})".replace("\n", " ")
        cut_off = "  (cut off)" if transcript.task_id in evaluation.cut_off else ""
        if count <= _MOST_ROWS or (flaw and every_flaw):
            print(f"{outcome.score:.4f}  {printable(transcript.task_id + cut_off + flaw)}")
    print_lost_points(evaluation)
    low, high = evaluation.ci95
    print(f"score {evaluation.score:.4f}  (95% interval {low:.3f} to {high:.3f}, n = {count})")
    if evaluation.cut_off:
        print(f"cut off: {len(evaluation.cut_off)} of {count} episodes")
    print("rewards: " + ", ".join(f"{name} {value:.3f}" for name, value in evaluation.rewards.items()))
    for part, (got, most) in points.items():
        print(f"{part}: {got:.2f} / {most:g}")
