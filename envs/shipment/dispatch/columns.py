"""The columns of the two tables, and what their cells may hold."""

import re
from decimal import Decimal

from pydantic import TypeAdapter, ValidationError

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.shipment.task import Cause, Congestion, Name
from dispatchlab.errors import first_problem
from dispatchlab.sheets import Column, Entry

_ORIGIN, _DESTINATION = ("from", "source", "pickup"), ("to", "dest", "drop")
_CAUSE = Column("reason", "delay reason", "disruption", "incident")
_CURRENCIES = {"": 1, "rs": 1, "inr": 1}
_HOURS = ("h", "hr", "hrs", "hours")
_DURATIONS = ("transit", "transit time", "travel", "travel time", "drive", "drive time", "duration", "time")

SHIPMENT_COLUMNS = {
    "id": Column(
        *("shipment id", "shipment", "shipment no", "consignment", "consignment id", "consignment no"),
        *("cn", "cn no", "lr no", "order id", "order", "reference"),
        required=True,
    ),
    "customer": Column("customer name", "consignee", "client"),
    "cargo": Column("goods", "commodity", "product", "description"),
    "value": Column("cargo value", "invoice value", "goods value", units=_CURRENCIES),
    "origin": Column(*_ORIGIN),
    "destination": Column(*_DESTINATION),
    "route": Column("route id", "current route", "booked route", "road", required=True),
    "carrier": Column("carrier name", "transporter", "haulier"),
    "promised_by": Column("promised", "promised time", "deadline", "due", "due by", "sla", required=True),
    "eta": Column("current eta", "expected arrival", "estimated arrival", required=True),
    "perishable": Column("is perishable"),
    "cause": _CAUSE,
    "carrier_stopped": Column(),
}
ROUTE_COLUMNS = {
    "id": Column("route id", "route", "route name", "road", "name", required=True),
    "origin": Column(*_ORIGIN, required=True),
    "destination": Column(*_DESTINATION, required=True),
    "hours": Column(*(f"{name} {unit}" for name in ("", *_DURATIONS) for unit in _HOURS), required=True),
    "state": Column("status", "congestion", "traffic", "condition", required=True),
    "room": Column("spare capacity", "free slots", "slots", "spare"),
    "cause": _CAUSE,
}

_STATES = {
    **{state.value: state for state in Congestion},
    **dict.fromkeys(("open", "free", "normal"), Congestion.CLEAR),
    **dict.fromkeys(("congested", "jammed"), Congestion.HEAVY),
    **dict.fromkeys(("blocked", "shut"), Congestion.CLOSED),
}
_ANSWERS = dict.fromkeys(("y", "yes", "true", "1"), True) | dict.fromkeys(("n", "no", "false", "0"), False)
_NOTHING = frozenset({"", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "none", "nil", "null"})
_RUPEES = re.compile(r"^(?:\u20b9|rs\.?|inr)\s*|\s*(?:\u20b9|rs\.?|inr|/-)$", re.IGNORECASE)
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::00)?")
_NAME: TypeAdapter[str] = TypeAdapter(Name)
_CAUSE_TEXT: TypeAdapter[str] = TypeAdapter(Cause)


def is_given(entry: Entry, field: str) -> bool:
    return entry.text(field).casefold() not in _NOTHING


def read_name(entry: Entry, field: str) -> str | None:
    return _checked(entry, field, _NAME) if entry.text(field) else None


def read_cause(entry: Entry) -> str | None:
    return _checked(entry, "cause", _CAUSE_TEXT) if is_given(entry, "cause") else None


def read_state(entry: Entry) -> Congestion | None:
    state = _STATES.get(entry.text("state").casefold())
    if state is None and entry.text("state"):
        entry.fault("state", f"is {entry.text('state')!r:.40}, which is none of {', '.join(Congestion)}")
    return state


def read_yes_or_no(entry: Entry, field: str) -> bool:
    answer = _ANSWERS.get(entry.text(field).casefold())
    if answer is None and is_given(entry, field):
        entry.fault(field, f"is {entry.text(field)!r:.40}, which is neither yes nor no")
    return bool(answer)


def read_rupees(entry: Entry, field: str) -> Decimal | None:
    """Money has no third decimal, so "420,000" is not ambiguous here."""
    text = _RUPEES.sub("", entry.text(field))
    thousands = "." if entry.table.separator == ";" else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{thousands}]\d{{3}}", text):
        text = text.replace(thousands, "")
    if is_given(entry, field):
        with entry.faults.caught():
            return entry.table.number(text, entry.place(field))
    return None


def read_hours(entry: Entry) -> Decimal | None:
    """A number, or hours and minutes such as 3:42."""
    if clock := _CLOCK.fullmatch(entry.text("hours")):
        return int(clock[1]) + Decimal(clock[2]) / HOUR
    return entry.number("hours")


def _checked(entry: Entry, field: str, kind: TypeAdapter[str]) -> str | None:
    try:
        return kind.validate_python(" ".join(entry.text(field).split()))
    except ValidationError as error:
        entry.fault(field, f"can't be used: {first_problem(error)}")
        return None
