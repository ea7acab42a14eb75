"""The commands that make, answer and score tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.progress import Progress
from typer import Argument, Option

from dispatchlab.cli.output import note, print_evaluation
from dispatchlab.cli.policies import find_policy
from dispatchlab.envs import Environment, Problem, Task, get_environment
from dispatchlab.envs.base import Split
from dispatchlab.envs.loop import Replay
from dispatchlab.envs.task_files import load_answers, load_tasks, save_answers, save_tasks
from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation, evaluate
from dispatchlab.files import write_jsonl

_MOST_TASKS = 1_000_000
_DEFAULT_EPISODES = 100

Env = Annotated[str, Argument(metavar="ENV", help="shipment or pack_route.")]
Tasks = Annotated[str, Argument(metavar="TASKS", help="A JSONL file, or HUB_ID[:CONFIG[:SPLIT]].")]
Output = Annotated[Path, Option("--output", "-o", dir_okay=False, readable=False, help="The file to write.")]
Mode = Annotated[str | None, Option(help="One of the environment's ways to play.")]
PolicyName = Annotated[str, Option("--policy", help="reference, idle, random, or model:HUB_ID|PATH|RUN_DIR.")]
Named = Annotated[bool, Option("--named", help="The tier's one fixed scenario.")]
Seed = Annotated[int, Option(help="Another seed gives other tasks.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, with every episode.")]
ReplyTokens = Annotated[
    int | None, Option(min=1, help="A model's longest reply. By default, twice the reference's longest.")
]


def write_tasks(
    env: Env,
    output: Output,
    tier: Annotated[str, Option(help="easy, medium or hard.")] = "easy",
    split: Annotated[Split, Option(help="The splits share no tasks.")] = "train",
    count: Annotated[int, Option(min=1, max=_MOST_TASKS)] = 100,
    seed: Seed = 0,
    named: Named = False,
) -> None:
    """Generate tasks."""
    tasks = _generate(get_environment(env), tier, split, count, seed, named)
    save_tasks(output, tasks)
    note(f"Wrote {len(tasks)} tasks to {output}")


def solve(
    env: Env,
    tasks: Tasks,
    output: Output,
    policy: PolicyName = "reference",
    mode: Mode = None,
    max_reply_tokens: ReplyTokens = None,
) -> None:
    """Answer tasks, by default with the reference solver."""
    environment = get_environment(env)
    _refuse_to_overwrite(tasks, output)
    evaluation = _play(environment, _load(environment, tasks), mode, policy, max_reply_tokens)
    save_answers(output, environment, evaluation.transcripts)
    note(f"Wrote {len(evaluation.transcripts)} answers to {output}")


def grade(
    env: Env,
    tasks: Tasks,
    answers: Annotated[Path, Argument(metavar="ANSWERS", help="A JSONL file with one row a task.")],
    mode: Mode = None,
    as_json: AsJson = False,
) -> None:
    """Score saved answers. A row's own `mode` comes before --mode."""
    environment = get_environment(env)
    mode = environment.resolve_mode(mode)
    loaded = _load(environment, tasks)
    replies, modes = load_answers(answers, environment, loaded)
    problems = [Problem(environment, task, modes.get(task.id, mode)) for task in loaded]
    print_evaluation(evaluate(problems, Replay(replies)), as_json)


def evaluate_policy(
    env: Env,
    policy: PolicyName,
    tier: Annotated[str | None, Option(help="Generate tasks of this tier.")] = None,
    tasks: Annotated[
        str | None, Option(help="Or read them: a JSONL file, or HUB_ID[:CONFIG[:SPLIT]].")
    ] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=_MOST_TASKS, help=f"By default {_DEFAULT_EPISODES}, or all of --tasks.")
    ] = None,
    split: Annotated[Split, Option(help="Tune on val, and keep test for final figures.")] = "test",
    seed: Seed = 0,
    named: Named = False,
    mode: Mode = None,
    max_reply_tokens: ReplyTokens = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", dir_okay=False, help="Save the transcripts, which `grade` reads."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play unseen tasks and score them. A model plays greedily."""
    environment = get_environment(env)
    if tier is not None and tasks is None:
        chosen = _generate(environment, tier, split, episodes or _DEFAULT_EPISODES, seed, named)
    elif tasks is not None and tier is None and not named:
        _refuse_to_overwrite(tasks, output)
        chosen = _load(environment, tasks)[:episodes]
    else:
        raise InputError("give either --tier (with or without --named) or --tasks")
    evaluation = _play(environment, chosen, mode, policy, max_reply_tokens)
    print_evaluation(evaluation, as_json)
    if output is not None:
        write_jsonl(output, evaluation.transcript_rows())


def _progress() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def _generate(
    environment: Environment[Any], tier: str, split: Split, count: int, seed: int, named: bool
) -> list[Task]:
    if named:
        return [environment.named(tier)]
    with _progress() as progress:
        indices = progress.track(range(count), description="Generating")
        return [environment.task(tier, split, index, seed) for index in indices]


def _load(environment: Environment[Any], source: str) -> list[Task]:
    tasks = load_tasks(environment, source)
    for notice in {environment.notice(task) for task in tasks} - {None}:
        note(str(notice))
    return tasks


def _play(
    environment: Environment[Any],
    tasks: Sequence[Task],
    mode: str | None,
    policy: str,
    max_reply_tokens: int | None,
) -> Evaluation:
    problems = [Problem(environment, task, environment.resolve_mode(mode)) for task in tasks]
    player = find_policy(policy, problems, max_reply_tokens)
    with _progress() as progress:
        bar = progress.add_task("Playing", total=len(problems))
        return evaluate(problems, player, on_progress=lambda played: progress.update(bar, completed=played))


def _refuse_to_overwrite(tasks: str, output: Path | None) -> None:
    if output is not None and output.exists() and Path(tasks).exists() and output.samefile(tasks):
        raise InputError(f"{output}: is the tasks file; write to another one")
