"""The `solve` command."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from dispatchlab.cli.options import (
    Env,
    Mode,
    Output,
    PolicyName,
    ReplyTokens,
    RulesFile,
    Tasks,
    open_environment,
)
from dispatchlab.cli.output import note, progress_bar, refuse_to_overwrite
from dispatchlab.cli.policies import find_policy
from dispatchlab.cli.task_sources import load
from dispatchlab.envs import Policy, Problem
from dispatchlab.envs.loop import converse
from dispatchlab.envs.task_files import answer_row, save_answers
from dispatchlab.errors import InputError
from dispatchlab.terminal import printable

_LONGEST_TIME_LIMIT_S = 86_400
_MODEL_BATCH = 16

Answers = Iterator[tuple[list[str], dict[str, Any]]]
"""Each problem's replies, and what else its row is to hold."""


def solve(
    env: Env,
    tasks: Tasks,
    output: Output,
    policy: PolicyName = "reference",
    mode: Mode = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds a task for the reference. Without it, the answers are repeatable.")
    ] = None,
    prove: Annotated[
        bool, Option("--prove", help="pack_route: have CP-SAT prove each plan optimal, or bound its gap.")
    ] = False,
    max_reply_tokens: ReplyTokens = None,
    rules: RulesFile = None,
) -> None:
    """Answer tasks, by default with the reference solver, which ignores stored plans."""
    environment = open_environment(env, rules)
    if time_limit is not None and not 0 < time_limit <= _LONGEST_TIME_LIMIT_S:
        raise InputError(f"--time-limit must lie above 0 and within {_LONGEST_TIME_LIMIT_S} seconds")
    if (time_limit or prove) and policy != "reference":
        raise InputError("--time-limit and --prove go with the policy reference alone")
    if prove and env != "pack_route":
        raise InputError("--prove is for pack_route alone")
    refuse_to_overwrite(output, tasks, rules)
    problems = [
        Problem(environment, task, environment.resolve_mode(mode)) for task in load(environment, tasks)
    ]
    if prove:
        answers = _proofs(problems, time_limit)
    elif time_limit:
        answers = _play(problems, environment.reference_within(time_limit), 1)
    else:
        batch = 1 if policy in environment.policies else _MODEL_BATCH
        answers = _play(problems, find_policy(policy, problems, max_reply_tokens), batch)
    with progress_bar() as progress:
        solved = list(
            zip(problems, progress.track(answers, len(problems), description="Solving"), strict=True)
        )
    save_answers(
        output, problems, [answer_row(problem, replies) | more for problem, (replies, more) in solved]
    )
    for problem, (replies, more) in solved:
        lines = environment.describe(problem.task, replies, problem.mode)
        for line in (*lines, *(f"  {key}: {value}" for key, value in more.items())):
            print(printable(line))
    note(f"Wrote {len(solved)} answer{'s' * (len(solved) > 1)} to {output}")


def _play(problems: list[Problem], policy: Policy, batch: int) -> Answers:
    for start in range(0, len(problems), batch):
        for conversation in converse(problems[start : start + batch], policy):
            yield conversation.replies, {}


def _proofs(problems: list[Problem], time_limit: float | None) -> Answers:
    from dispatchlab.envs.pack_route.policies import fixed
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
