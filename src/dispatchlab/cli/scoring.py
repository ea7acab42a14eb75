"""The `grade` and `eval` commands."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from dispatchlab.cli import options
from dispatchlab.cli.lost_points import ONLY_THE_WORST, print_lost_points
from dispatchlab.cli.output import (
    note,
    note_cut_off,
    note_failures,
    print_evaluation,
    print_table,
    progress_bar,
    refuse_to_overwrite,
)
from dispatchlab.cli.policies import ModelSettings, check_policy, find_player
from dispatchlab.cli.solving import TimeLimit, print_gap, with_time_limit
from dispatchlab.cli.task_sources import DEFAULT_EPISODES, choose, load
from dispatchlab.comparison import Mean, Placing, compare
from dispatchlab.envs import Policy, Problem
from dispatchlab.envs.formats import Split
from dispatchlab.envs.loop import Replay
from dispatchlab.envs.task_files import read_answers, save_tasks
from dispatchlab.errors import InputError
from dispatchlab.evaluation import Evaluation, evaluate
from dispatchlab.files import write_jsonl
from dispatchlab.rewards import Rewards
from dispatchlab.terminal import printable

_TASKS_FILE = "tasks.jsonl"


def grade(
    env: options.Env,
    tasks: options.Tasks,
    answers: Annotated[Path, Argument(metavar="ANSWERS", help="A file with one row a task.")],
    mode: options.Mode = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    retries: options.Retries = 3,
    timeout: options.Timeout = 120,
    rules: options.RulesFile = None,
    seeds: options.Seeds = None,
    time_limit: TimeLimit = None,
    as_json: options.AsJson = False,
) -> None:
    """Score saved answers. A row's own `mode` comes before --mode. Exits 1 if the judge failed."""
    paid = options.rewards_with_judge(judge_model, judge_url, retries, timeout)
    environment = with_time_limit(options.open_environment(env, rules, seeds), time_limit)
    mode, loaded = environment.resolve_mode(mode), load(environment, tasks)
    saved = read_answers(answers, environment, loaded, mode)
    if failed := len(loaded) - len(saved.problems):
        note(f"{failed} of {len(loaded)} tasks are left out, since their requests had failed.")
    evaluation = _evaluate(saved.problems, Replay(saved.replies), paid, batch_size=16)
    evaluation = replace(evaluation, cut_off=saved.cut_off - evaluation.failures.keys())
    note_failures(str(answers), evaluation.failures)
    _note_idle_judge(evaluation)
    if evaluation.transcripts or as_json:
        print_evaluation(evaluation, as_json, environment.points(evaluation.transcripts), every_flaw=True)
    if not as_json:
        print_gap(evaluation)
    raise Exit(1 if evaluation.failures else 0)


def evaluate_policies(
    env: options.Env,
    policies: Annotated[list[str], Option("--policy", help=f"{options.POLICY_HELP} Repeat it to compare.")],
    tier: Annotated[
        str | None,
        Option(help=f"Generate tasks of this tier, of a list with commas, or of all. {options.NOT_IN_ALL}"),
    ] = None,
    tasks: Annotated[str | None, Option(help="Or read them: a file, or HUB_ID[:CONFIG[:SPLIT]].")] = None,
    episodes: Annotated[
        int | None,
        Option(
            min=1,
            max=options.MOST_TASKS,
            help=f"In all. By default {DEFAULT_EPISODES} a tier, or all --tasks.",
        ),
    ] = None,
    split: Annotated[Split, Option(help="Tune on val, and keep test for final figures.")] = "test",
    seed: options.Seed = 0,
    named: options.Named = False,
    mode: options.Mode = None,
    prompt: options.Style = None,
    thinking: Annotated[
        bool | None, Option(help="Whether a model may think. By default, only if trained to.")
    ] = None,
    max_reply_tokens: options.ReplyTokens = None,
    base_url: options.BaseUrl = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    concurrency: options.Concurrency = 8,
    retries: options.Retries = 3,
    timeout: options.Timeout = 120,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="Save transcripts for `grade`: a file, or a folder for several policies."
        ),
    ] = None,
    rules: options.RulesFile = None,
    seeds: options.Seeds = None,
    time_limit: TimeLimit = None,
    as_json: options.AsJson = False,
) -> None:
    """Play unseen tasks and score them. A model plays greedily. Exits 1 if a request failed."""
    environment = with_time_limit(options.open_environment(env, rules, seeds), time_limit)
    settings = ModelSettings(max_reply_tokens, base_url, concurrency, retries, timeout, prompt, thinking)
    paid = options.rewards_with_judge(judge_model, judge_url, retries, timeout)
    mode, policies = environment.resolve_mode(mode), list(dict.fromkeys(policies))
    for name in policies:
        check_policy(name, environment, settings)
    files = _transcript_files(output, policies) if output else {}
    for path in files.values():
        refuse_to_overwrite(path, tasks, rules)
    chosen = choose(environment, tier, tasks, split, episodes, seed, named)
    problems, evaluations = [Problem(environment, task, mode) for _, task in chosen], {}
    if _TASKS_FILE in files:
        save_tasks(files[_TASKS_FILE], environment, [task for _, task in chosen], split)
    for name in policies:
        evaluations[name] = _evaluate_policy(name, problems, settings, paid)
        _note_idle_judge(evaluations[name])
        note_failures(name, evaluations[name].failures)
        note_cut_off(name, len(evaluations[name].cut_off), len(evaluations[name].transcripts))
        if files:
            write_jsonl(files[name], evaluations[name].transcript_rows())
    _print(evaluations, compare(evaluations, {task.id: tier for tier, task in chosen}), as_json)
    raise Exit(int(any(each.failures for each in evaluations.values())))


def _transcript_files(output: Path, policies: Sequence[str]) -> dict[str, Path]:
    """By policy. A folder gets the tasks too."""
    if len(policies) == 1 and not output.is_dir():
        return {policies[0]: output}
    if output.is_file():
        raise InputError(f"{output}: is a file, but several policies' transcripts need a folder")
    stems = [re.sub(r"[^\w.-]+", "-", name)[-80:] for name in policies]
    files = {
        name: output / f"{n}-{stem}.jsonl"
        for n, (name, stem) in enumerate(zip(policies, stems, strict=True), 1)
    }
    return files | {_TASKS_FILE: output / _TASKS_FILE}


def _evaluate_policy(
    name: str, problems: list[Problem], settings: ModelSettings, paid: Rewards
) -> Evaluation:
    """A model's weights are let go on return, before the next policy's are loaded."""
    player = find_player(name, problems, settings)
    return _evaluate(player.problems, player.policy, paid, settings.batch_size)


def _note_idle_judge(evaluation: Evaluation) -> None:
    communication = evaluation.paid.communication
    has_customers = any(each.facts.customers is not None for each in evaluation.transcripts)
    if communication and communication.judge and evaluation.transcripts and not has_customers:
        note("--judge-model had nothing to judge, since these tasks have no customers.")


def _evaluate(problems: list[Problem], policy: Policy, paid: Rewards, batch_size: int) -> Evaluation:
    with progress_bar() as progress:
        bar = progress.add_task("Playing", total=len(problems))
        return evaluate(
            problems, policy, batch_size, lambda played: progress.update(bar, completed=played), paid
        )


def _print(evaluations: Mapping[str, Evaluation], placings: Sequence[Placing], as_json: bool) -> None:
    (first_name, first), *others = evaluations.items()
    if as_json:
        more = {"policies": {name: each.to_json() for name, each in evaluations.items()}} if others else {}
        print(json.dumps(first.to_json() | more | {"comparison": list(map(asdict, placings))}))
    elif len(placings) > 1:
        header = ["policy", "tier", "n", "score", "95% interval"]
        header += [f"vs {first_name}", "paired interval"] * bool(others)
        rows = [
            [
                each.policy,
                each.tier,
                _count(each),
                *_cells(each.score, ".3f"),
                *_cells(each.difference, "+.3f"),
            ]
            for each in placings
        ]
        print_table(header, (row[: len(header)] for row in rows))
        _print_judged(evaluations)
        shortened = False
        for name, evaluation in evaluations.items():
            shortened |= print_lost_points(evaluation, name)
            print_gap(evaluation, name)
        if shortened:
            print(f"\n{ONLY_THE_WORST}")
    elif first.transcripts:
        print_evaluation(first, as_json, {}, every_flaw=False)
        print_gap(first)


def _print_judged(evaluations: Mapping[str, Evaluation]) -> None:
    """The table holds scores, which a model as the judge has no part in."""
    for name, each in evaluations.items():
        communication = each.paid.communication
        if communication and communication.judge and "communication" in each.rewards:
            judged = f"communication {each.rewards['communication']:.3f}, by {communication.judge.model}"
            print(printable(f"{name}: {judged}"))


def _count(placing: Placing) -> str:
    count = str(placing.score.episodes if placing.score else 0)
    if placing.cut_off:
        count += f" ({placing.cut_off} cut off)"
    if placing.failed:
        count += f" (+{placing.failed} failed)"
    return count


def _cells(mean: Mean | None, style: str) -> list[str]:
    return [f"{mean.mean:{style}}", " to ".join(f"{end:{style}}" for end in mean.ci95)] if mean else ["", ""]
