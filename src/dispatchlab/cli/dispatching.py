"""The `dispatch` command."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from dispatchlab.cli import options
from dispatchlab.cli.output import note
from dispatchlab.cli.policies import ModelSettings, check_policy
from dispatchlab.envs import get_environment
from dispatchlab.terminal import printable

DateOrder = Annotated[Literal["dmy", "mdy"] | None, Option(help="How to read a date such as 01/02/2026.")]


def dispatch(
    shipments: Annotated[
        Path, Option(metavar="FILE", help="CSV or xlsx: id, route, promised_by, eta and more.")
    ],
    routes: Annotated[
        Path, Option(metavar="FILE", help="CSV or xlsx: id, origin, destination, hours, state, room.")
    ],
    now: Annotated[str, Option(metavar="TIME", help="The moment to plan for, such as '2026-12-29 09:00'.")],
    policy: Annotated[str, Option(help=options.POLICY_HELP)] = "reference",
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object, with actions and messages.")
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(metavar="FIELD=HEADING", help="A column with an unusual name, as routes.id=Road."),
    ] = None,
    date_order: DateOrder = None,
    prompt: options.Style = None,
    max_reply_tokens: options.ReplyTokens = None,
    base_url: options.BaseUrl = None,
    concurrency: options.Concurrency = 8,
    retries: options.Retries = 3,
    timeout: options.Timeout = 120,
) -> None:
    """Say what to do now about your late shipments, and what to tell their customers."""
    from dispatchlab.cli.dispatch_call import plan_day
    from dispatchlab.cli.plan_text import plan_lines
    from dispatchlab.envs.shipment.dispatch.reading import read_day

    settings = ModelSettings(max_reply_tokens, base_url, concurrency, retries, timeout, prompt)
    check_policy(policy, get_environment("shipment"), settings)
    day = read_day(shipments, routes, now, column or (), date_order)
    for text in day.notes:
        note(text)
    plan = plan_day(day, policy, settings)
    print(json.dumps(plan.to_json()) if as_json else printable("\n".join(plan_lines(plan))))
    raise Exit(int(not plan.complete))
