"""Results go to stdout, and all else to stderr."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation
from dispatchlab.terminal import printable

_MOST_ROWS = 20


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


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
        flaw = "" if outcome.valid else f"  (invalid: {outcome.flaw})"
        if count <= _MOST_ROWS or (flaw and every_flaw):
            print(f"{outcome.score:.4f}  {printable(transcript.task_id + flaw)}")
    low, high = evaluation.ci95
    print(f"score {evaluation.score:.4f}  (95% interval {low:.3f} to {high:.3f}, n = {count})")
    print("rewards: " + ", ".join(f"{name} {value:.3f}" for name, value in evaluation.rewards.items()))
    for part, (got, most) in points.items():
        print(f"{part}: {got:.2f} / {most:g}")
