"""The `grade` and `eval` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dispatchlab.cli.options import (
    MOST_TASKS,
    AsJson,
    Env,
    Mode,
    Named,
    PolicyName,
    ReplyTokens,
    RulesFile,
    Seed,
    Seeds,
    Tasks,
    open_environment,
)
from dispatchlab.cli.output import print_evaluation, progress_bar, refuse_to_overwrite
from dispatchlab.cli.policies import find_policy
from dispatchlab.cli.task_sources import generate, load
from dispatchlab.envs import Policy, Problem
from dispatchlab.envs.formats import Split
from dispatchlab.envs.loop import Replay
from dispatchlab.envs.task_files import load_answers
from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation, evaluate
from dispatchlab.files import write_jsonl

_DEFAULT_EPISODES = 100


def grade(
    env: Env,
    tasks: Tasks,
    answers: Annotated[Path, Argument(metavar="ANSWERS", help="A file with one row a task.")],
    mode: Mode = None,
    rules: RulesFile = None,
    seeds: Seeds = None,
    as_json: AsJson = False,
) -> None:
    """Score saved answers. A row's own `mode` comes before --mode."""
    environment = open_environment(env, rules, seeds)
    mode = environment.resolve_mode(mode)
    problems, replies = load_answers(answers, environment, load(environment, tasks), mode)
    evaluation = _evaluate(problems, Replay(replies))
    print_evaluation(evaluation, as_json, environment.points(evaluation.transcripts), every_flaw=True)


def evaluate_policy(
    env: Env,
    policy: PolicyName,
    tier: Annotated[str | None, Option(help="Generate tasks of this tier, or of `all`.")] = None,
    tasks: Annotated[str | None, Option(help="Or read them: a file, or HUB_ID[:CONFIG[:SPLIT]].")] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=MOST_TASKS, help=f"By default {_DEFAULT_EPISODES}, or all of --tasks.")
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
    rules: RulesFile = None,
    seeds: Seeds = None,
    as_json: AsJson = False,
) -> None:
    """Play unseen tasks and score them. A model plays greedily."""
    environment = open_environment(env, rules, seeds)
    refuse_to_overwrite(output, tasks, rules)
    mode = environment.resolve_mode(mode)
    if tier is not None and tasks is None:
        chosen = generate(environment, tier, split, episodes or _DEFAULT_EPISODES, seed, named)
    elif tasks is not None and tier is None and not named:
        chosen = load(environment, tasks, split)[:episodes]
    else:
        raise InputError("give either --tier (with or without --named) or --tasks")
    problems = [Problem(environment, task, mode) for task in chosen]
    evaluation = _evaluate(problems, find_policy(policy, problems, max_reply_tokens))
    print_evaluation(evaluation, as_json, {}, every_flaw=False)
    if output is not None:
        write_jsonl(output, evaluation.transcript_rows())


def _evaluate(problems: list[Problem], policy: Policy) -> Evaluation:
    with progress_bar() as progress:
        bar = progress.add_task("Playing", total=len(problems))
        return evaluate(problems, policy, on_progress=lambda played: progress.update(bar, completed=played))
