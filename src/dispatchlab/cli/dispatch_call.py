"""`dispatchlab.dispatch`, which finds a policy by its name as the commands do."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path

from dispatchlab.cli.output import progress_bar
from dispatchlab.cli.policies import ModelSettings, check_policy, find_player
from dispatchlab.envs import get_environment
from dispatchlab.envs.base import PromptStyle
from dispatchlab.envs.shipment.dispatch.checking import Draft
from dispatchlab.envs.shipment.dispatch.dates import DateOrder
from dispatchlab.envs.shipment.dispatch.day import Day
from dispatchlab.envs.shipment.dispatch.plan import Flag, Plan
from dispatchlab.envs.shipment.dispatch.planning import conclude, consult, opening_problems
from dispatchlab.envs.shipment.dispatch.reading import read_day
from dispatchlab.envs.shipment.dispatch.showing import AS_IT_IS, LIKE_TRAINING
from dispatchlab.evaluation import Fallible, TokenLimited
from dispatchlab.runs import find_weights
from dispatchlab.train.backends.startup import require_training_stack


def dispatch(
    shipments: str | PathLike[str],
    routes: str | PathLike[str],
    now: str | datetime,
    policy: str = "reference",
    *,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    prompt: PromptStyle | None = None,
    max_reply_tokens: int | None = None,
    base_url: str | None = None,
    concurrency: int = 8,
    retries: int = 3,
    timeout: float = 120,
) -> Plan:
    """Decide what to do now about the late shipments in a company's tables. Nothing is sent or changed.

    Args:
        shipments: A CSV or xlsx table with each shipment's `id`, `route`, `promised_by` and `eta`.
        routes: One with each route's `id`, `origin`, `destination`, `hours`, `state` and `room`.
        now: The moment to plan for, such as "2026-12-29 09:00".
        policy: `reference` for the solver, a script's name, `model:HUB_ID|PATH|RUN_DIR` or `openai:MODEL`.
        columns: The heading of each field whose column has an unusual name, as `{"routes.id": "Road"}`.
        date_order: How to read a date such as 01/02/2026, which is otherwise refused.
        prompt: In place of the prompt that a model was trained on, or else the full one.
        max_reply_tokens: A model's longest reply.
        base_url: The server of `openai:MODEL`.
        concurrency: Requests to that server at a time.
        retries: Further tries of a request that failed.
        timeout: Seconds for each try.

    Returns:
        The moves and messages that passed their checks, flags for all else, and the solver's standing.

    Raises:
        InputError: with all that is wrong in the tables, by row and column, or for an unknown policy.
    """
    settings = ModelSettings(
        max_reply_tokens=max_reply_tokens,
        base_url=base_url,
        concurrency=concurrency,
        retries=retries,
        timeout=timeout,
        prompt=prompt,
    )
    check_policy(policy, get_environment("shipment"), settings)
    column_names = [f"{field}={heading}" for field, heading in (columns or {}).items()]
    return plan_day(read_day(Path(shipments), Path(routes), now, column_names, date_order), policy, settings)


def plan_day(day: Day, name: str, settings: ModelSettings) -> Plan:
    """The solver takes the whole day at once. Any other policy plays it in parts."""
    if name == "reference" or not day.late:
        return conclude(day, name)
    staging = LIKE_TRAINING if _knows_only_its_training(name, settings.prompt) else AS_IT_IS
    player = find_player(name, opening_problems(day, staging), settings)
    draft, policy = Draft(day), player.policy
    failures = policy.failures if isinstance(policy, Fallible) else {}
    cut_off = policy.cut_off if isinstance(policy, TokenLimited) else set()
    with progress_bar() as progress:
        bar = progress.add_task("Dispatching", total=len(day.late))
        for tasks in consult(draft, policy, player.problems[0].prompt, staging, settings.batch_size):
            progress.advance(bar, sum(len(task.shipments) for task in tasks))
            if all(
                task.id in failures for task in tasks
            ):  # a wrong address or key, which more tries won't mend
                break
    for reason in failures.values():
        draft.flag(Flag(None, f"a request failed: {reason}"))
    if cut_off:
        draft.flag(
            Flag(None, "a reply ran out of tokens; raise --max-reply-tokens, unless the context is full")
        )
    return replace(conclude(day, name, draft), complete=not failures)


def _knows_only_its_training(name: str, style: PromptStyle | None) -> bool:
    """Whether it was trained on generated tasks. Only such a model is given the terse prompt."""
    kind, _, target = name.partition(":")
    if not target:
        return False
    if style or kind != "model":
        return style == "terse"
    require_training_stack()
    from dispatchlab.lm.stored_model import small_files, trained_prompt

    folder = small_files(find_weights(target))
    return bool(folder and trained_prompt(folder))
