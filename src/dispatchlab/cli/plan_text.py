"""A day's plan, for a dispatcher to read."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.cells import cell_len

from dispatchlab.envs.shipment.actions import Action, Communicate, Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.dispatch.plan import Arrival, Flag, Plan


def plan_lines(plan: Plan) -> Iterator[str]:
    late = [each for each in plan.shipments if each.old_eta > each.promised_by]
    yield f"{plan.now:%a %Y-%m-%d %H:%M}. Late: {len(late)} of {len(plan.shipments)} shipments."
    if not late:
        yield "There is nothing to do."
        return
    yield f"Moves and messages by {_author(plan.policy)}."
    customers = {each.shipment_id: f" ({each.customer})" for each in late if each.customer}
    header = ("shipment", "cargo", "route", "promised", "old ETA", "new ETA", "")
    sections = {
        "Do now": [_describe(action) for action in plan.actions] or ["Nothing."],
        "ETAs": _table([header, *(_eta_row(each, plan.now) for each in late)]),
        "Messages": [
            f"{each.shipment_id}{customers.get(each.shipment_id, '')}: {_one_line(each.message)}"
            for each in plan.messages
        ],
        "Flagged, and not part of the plan": [line for flag in plan.flags for line in _flag_lines(flag)],
        "Beside the solver": _comparison(plan),
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", title, *(f"  {line}" for line in lines))


def _author(policy: str) -> str:
    if ":" in policy:
        return policy
    return "the solver and a template" if policy == "reference" else f"the script {policy}"


def _describe(action: Action) -> str:
    match action:
        case Reroute():
            carrier = f" with {action.new_carrier}" if action.new_carrier else ""
            text = f"Send {action.shipment_id} by {action.new_route}{carrier}."
        case Escalate():
            reason = f": {action.reason.rstrip('.')}" if action.reason else ""
            text = f"Hand {action.shipment_id} to a person{reason}."
        case SetPriority():
            text = f"Give priority to {', '.join(action.priority_ids) or 'nothing'}."
        case Communicate():
            text = action.message
        case _:
            text = action.action_type
    return _one_line(text)


def _eta_row(arrival: Arrival, now: datetime) -> tuple[str, ...]:
    moved = arrival.new_route != arrival.old_route
    route = f"{arrival.old_route} > {arrival.new_route}" if moved else arrival.old_route
    times = (
        f"{each:%H:%M}" if each.date() == now.date() else f"{each:%d %b %H:%M}"
        for each in (arrival.promised_by, arrival.old_eta, arrival.new_eta)
    )
    verdict = "late" if arrival.new_eta > arrival.promised_by else "on time"
    return (arrival.shipment_id, arrival.cargo, route, *times, verdict)


def _flag_lines(flag: Flag) -> Iterator[str]:
    yield _one_line(f"{flag.shipment_id}: {flag.reason}" if flag.shipment_id else flag.reason)
    if flag.action:
        yield f"  held back: {_describe(flag.action)}"


def _comparison(plan: Plan) -> list[str]:
    standings = {"doing nothing": plan.idle, "this plan": plan.standing, "the solver": plan.solver}
    if plan.policy == "reference":
        standings = {"doing nothing": plan.idle, "this plan, the solver's": plan.solver}
    rows = (
        (name, str(each.late), f"{each.hours_late:g}", str(each.customers_told), f"{each.score:.2f}")
        for name, each in standings.items()
    )
    return _table([("", "late", "hours late", "customers told", "score"), *rows])


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _one_line(text: str) -> str:
    """So that what a model wrote can't pass for a line of the plan."""
    return " ".join(text.split())
