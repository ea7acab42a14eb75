"""The `solve` command."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Protocol, runtime_checkable

from typer import Exit, Option

from dispatchlab.cli import options
from dispatchlab.cli.output import note, note_cut_off, note_failures, progress_bar, refuse_to_overwrite
from dispatchlab.cli.policies import ModelSettings, find_player
from dispatchlab.cli.task_sources import load
from dispatchlab.envs import Environment, Policy, Problem
from dispatchlab.envs.loop import converse
from dispatchlab.envs.task_files import answer_row, save_answers
from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation, Fallible, TokenLimited
from dispatchlab.files import write_bytes
from dispatchlab.terminal import printable

_LONGEST_TIME_LIMIT_S = 86_400
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")

TimeLimit = Annotated[
    float | None,
    Option(
        metavar="SECONDS", help="For the reference on each task, as a policy or in place of an answer key."
    ),
]

Answers = Iterator[tuple[list[str], dict[str, Any]]]
"""Each problem's replies, and what else its row is to hold."""


@runtime_checkable
class ChecksOutput(Protocol):
    """A file format in which not every file can hold the answers to any tasks."""

    def check_output(self, path: Path, tasks: Sequence[Any]) -> None: ...


@runtime_checkable
class SolvesToGrade(Protocol):
    """An environment that runs its reference to grade a task that has no answer key."""

    def solving_within(self, seconds: float) -> Environment[Any]:
        """The same environment, with that limit on each solve."""


def with_time_limit(environment: Environment[Any], seconds: float | None) -> Environment[Any]:
    """A reference that is exact and quick has no use for one."""
    _check_time_limit(seconds)
    if seconds is None or not isinstance(environment, SolvesToGrade):
        return environment
    return environment.solving_within(seconds)


def _check_time_limit(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= _LONGEST_TIME_LIMIT_S:
        raise InputError(f"--time-limit must lie above 0 and within {_LONGEST_TIME_LIMIT_S} seconds")


def print_gap(evaluation: Evaluation, policy: str | None = None) -> None:
    """Of the valid plans for tasks that have a best known solution."""
    gaps = [
        gap for each in evaluation.transcripts if (gap := each.facts.outcome.metrics.get("gap")) is not None
    ]
    if gaps:
        print(printable(f"{f'{policy}: ' if policy else ''}gap to the best known: {fmean(gaps):+.2%}"))


def solve(
    env: options.Env,
    tasks: options.Tasks,
    output: options.Output,
    policy: Annotated[str, Option(help=options.POLICY_HELP)] = "reference",
    mode: options.Mode = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds a task for the reference. Without it, the answers are repeatable.")
    ] = None,
    prove: Annotated[
        bool, Option("--prove", help="pack_route: have CP-SAT prove each plan optimal, or bound its gap.")
    ] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Draw the first answer, as PNG, SVG or PDF.")
    ] = None,
    prompt: options.Style = None,
    max_reply_tokens: options.ReplyTokens = None,
    base_url: options.BaseUrl = None,
    concurrency: options.Concurrency = 8,
    retries: options.Retries = 3,
    timeout: options.Timeout = 120,
    rules: options.RulesFile = None,
) -> None:
    """Answer tasks, by default with the reference solver, which ignores stored plans."""
    environment = options.open_environment(env, rules)
    _check_time_limit(time_limit)
    if (time_limit or prove) and policy != "reference":
        raise InputError("--time-limit and --prove go with the policy reference alone")
    if prove and env != "pack_route":
        raise InputError("--prove is for pack_route alone")
    if plot and (plot.suffix.lower() not in _PLOT_SUFFIXES or plot.resolve() == output.resolve()):
        raise InputError(f"--plot {plot}: must be a file of its own, ending in {', '.join(_PLOT_SUFFIXES)}")
    refuse_to_overwrite(output, tasks, rules)
    problems = [
        Problem(environment, task, environment.resolve_mode(mode)) for task in load(environment, tasks)
    ]
    if isinstance(files := environment.file_format, ChecksOutput):
        files.check_output(output, [problem.task for problem in problems])
    failures: dict[str, str] = {}
    cut_off: set[str] = set()
    if prove:
        answers = _proofs(problems, time_limit)
    elif time_limit:
        answers = _play(problems, environment.reference_within(time_limit), 1)
    else:
        settings = ModelSettings(max_reply_tokens, base_url, concurrency, retries, timeout, prompt)
        found = find_player(policy, problems, settings)
        player, problems = found.policy, found.problems
        failures = player.failures if isinstance(player, Fallible) else failures
        cut_off = player.cut_off if isinstance(player, TokenLimited) else cut_off
        answers = _play(problems, player, 1 if policy in environment.policies else settings.batch_size)
    with progress_bar() as progress:
        tracked = zip(problems, progress.track(answers, len(problems), description="Solving"), strict=True)
        solved = [(problem, *answer) for problem, answer in tracked if problem.task.id not in failures]
    note_failures(policy, failures)
    note_cut_off(policy, len(cut_off - failures.keys()), len(solved))
    if solved:
        _deliver(solved, cut_off, output, plot)
    raise Exit(1 if failures else 0)


def _deliver(
    solved: list[tuple[Problem, list[str], dict[str, Any]]],
    cut_off: set[str],
    output: Path,
    plot: Path | None,
) -> None:
    rows = [answer_row(problem, replies) | more for problem, replies, more in solved]
    for row in rows:
        if row["id"] in cut_off:
            row["cut_off"] = True
    try:
        save_answers(output, [problem for problem, _, _ in solved], rows)
    finally:  # a file that can't be written must not cost the plans too
        for problem, replies, more in solved:
            lines = problem.environment.describe(problem.task, replies, problem.mode)
            for line in (*lines, *(f"  {key}: {value}" for key, value in more.items())):
                print(printable(line))
    note(f"Wrote {len(solved)} answer{'s' * (len(solved) > 1)} to {output}")
    if plot:
        from dispatchlab.drawing import render

        problem, replies, _ = solved[0]
        paint = partial(problem.environment.draw, task=problem.task, replies=replies, mode=problem.mode)
        write_bytes(plot, render(paint, plot.suffix[1:].lower()))
        note(f"Drew {problem.task.id} in {plot}")


def _play(problems: list[Problem], policy: Policy, batch: int) -> Answers:
    for start in range(0, len(problems), batch):
        for conversation in converse(problems[start : start + batch], policy):
            yield conversation.replies, {}


def _proofs(problems: list[Problem], time_limit: float | None) -> Answers:
    from dispatchlab.envs.pack_route.players.policies import fixed
    from dispatchlab.envs.pack_route.solvers import proof, reference

    for problem in problems:
        task: Any = problem.task
        try:
            proof.check_size(task.instance)
            found = proof.prove(task.instance, reference.solve(task.instance), time_limit)
        except InputError as error:
            raise InputError(f"task {task.id}: {error}") from error
        verdict = {
            "optimality": "proven" if found.proven else "best_found",
            "lower_bound_s": found.lower_bound_s,
        }
        yield converse([problem], fixed(found.plan))[0].replies, verdict
