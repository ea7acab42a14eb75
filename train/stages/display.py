"""What the terminal shows of a run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column, Table
from rich.text import Text

from dispatchlab.evaluation import Evaluation
from dispatchlab.runs import StageResult
from dispatchlab.terminal import duration, printable

Forecast = Callable[[int, float], str]
"""The time left in the whole run, from a stage's steps so far and its seconds a step."""

_SECONDS_BETWEEN_LINES = 20


class Bar:
    """A stage's progress: live in a terminal, and a line now and then in a log."""

    def __init__(
        self, console: Console, label: str, done: int, total: int, whole_run: Forecast | None
    ) -> None:
        self._console, self._label, self._total, self._whole_run = console, label, total, whole_run
        self._first = done
        self._began = self._last_line = monotonic()
        text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False))
        self.progress = Progress(
            BarColumn(12), text, console=console, disable=not console.is_terminal, transient=True
        )
        self._task = self.progress.add_task(f"{label} {done}/{total}", total=total, completed=done)

    def update(self, done: int, figures: str = "") -> None:
        now = monotonic()
        pace = (now - self._began) / (done - self._first)
        line = f"{self._label} {done}/{self._total}  {duration(pace * (self._total - done))} left"
        if self._whole_run:
            line += f", {self._whole_run(done, pace)} in the whole run"
        self.progress.update(self._task, completed=done, description=f"{line}\n{figures}".rstrip())
        due = done == self._total or now - self._last_line >= _SECONDS_BETWEEN_LINES
        if figures and due and not self._console.is_terminal:
            self._console.print(f"{line}  {figures}", soft_wrap=True)
            self._last_line = now


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    @contextmanager
    def bar(self, label: str, done: int, total: int, whole_run: Forecast | None = None) -> Iterator[Bar]:
        bar = Bar(self._console, label, done, total, whole_run)
        with bar.progress:
            yield bar

    def val(self, moment: str, label: str, evaluation: Evaluation) -> None:
        line = f"{moment}: val score {evaluation.score:.2f} on {len(evaluation.transcripts)} tasks ({label})"
        self.say(f"{line}, {len(evaluation.cut_off)} cut off" if evaluation.cut_off else line)

    def results(self, results: Mapping[str, StageResult]) -> None:
        for source in dict.fromkeys(name for result in results.values() for name in result.val):
            rows = {stage: result.val[source] for stage, result in results.items() if source in result.val}
            rewards = dict.fromkeys(name for val in rows.values() for name in val.rewards)
            title = f"val: {printable(source)}, {next(iter(rows.values())).episodes} tasks, greedy"
            table = Table("stage", title=Text(title), box=None, padding=(0, 1, 0, 0), pad_edge=False)
            for heading in ("steps", "score", "95% CI", *rewards):
                table.add_column(heading, justify="right")
            for stage, val in rows.items():
                table.add_row(
                    stage,
                    str(results[stage].steps),
                    f"{val.score:.2f}",
                    "{:.2f}-{:.2f}".format(*val.ci95),
                    *(f"{val.rewards[name]:.2f}" if name in val.rewards else "-" for name in rewards),
                )
            # At its own width, since a narrow terminal would cut the figures short.
            table.width = self._console.measure(
                table, options=self._console.options.update_width(1000)
            ).maximum
            self._console.print(table, crop=False)
