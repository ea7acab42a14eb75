"""A shipment crisis as data: the format of a task file."""

from collections import Counter
from enum import StrEnum
from math import sqrt
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dispatchlab.envs.base import Task
from dispatchlab.envs.clock import DAY, HOUR, WEEKDAYS
from dispatchlab.envs.message_quality import CAUSES
from dispatchlab.errors import unknown
from dispatchlab.files import Record, plain_text


def _known_cause(cause: str) -> str:
    if cause not in CAUSES:
        raise ValueError(unknown("cause", cause, CAUSES))
    return cause


Name = Annotated[str, Field(min_length=1, max_length=60), plain_text("<>")]


class Congestion(StrEnum):
    CLEAR = "clear"
    LIGHT = "light"
    MODERATE = "moderate"
    HEAVY = "heavy"
    CLOSED = "closed"


class Traffic(Record):
    congestion: Congestion
    room: int = Field(default=0, ge=0)
    """How many rerouted shipments the route can take. Those booked on it already have their place."""


class Route(Record):
    id: Name
    lane: Name
    hours: float = Field(gt=0, le=72)
    traffic: tuple[Traffic, ...] = Field(min_length=1)
    """One entry a turn; the last one lasts. All but the present turn's are hidden from the agent."""


class Shipment(Record):
    id: Name
    cargo: Name
    route: Name
    carrier: Name
    value: int = Field(ge=0, le=10**12)
    delay_h: float = Field(ge=0, le=240)
    sla_buffer_h: float = Field(ge=-240, le=240)
    perishable: bool = False

    @property
    def importance(self) -> float:
        # The 1 is a floor, so that relief cargo of no value matters.
        worth = 1 + sqrt(self.value / 50_000)
        return worth * (2 if self.perishable else 1) * (1.5 if self.sla_buffer_h < 0 else 1)


class Disruption(Record):
    """The cause of the trouble for shipments booked on `routes`, with `carrier`, or in `shipments`."""

    cause: Annotated[str, AfterValidator(_known_cause)]
    routes: tuple[Name, ...] = ()
    carrier: Name | None = None
    """A carrier named here has stopped work."""
    shipments: tuple[Name, ...] = ()

    def hits(self, shipment: Shipment) -> bool:
        booked = shipment.route in self.routes or shipment.carrier == self.carrier
        return booked or shipment.id in self.shipments


class ShipmentTask(Task):
    format_version: Literal[1] = 1
    start: str = Field(
        default="Mon 09:00", pattern=rf"^({'|'.join(WEEKDAYS)}) ([01][0-9]|2[0-3]):[0-5][0-9]$"
    )
    turns: int = Field(ge=1, le=20)
    turn_minutes: int = Field(default=30, ge=1)
    carriers: tuple[Name, ...] = Field(min_length=1, max_length=20)
    routes: tuple[Route, ...] = Field(min_length=1, max_length=60)
    shipments: tuple[Shipment, ...] = Field(min_length=1, max_length=12)
    disruptions: tuple[Disruption, ...] = Field(default=(), max_length=20)

    @property
    def start_minute(self) -> int:
        return WEEKDAYS.index(self.start[:3]) * DAY + int(self.start[4:6]) * HOUR + int(self.start[7:])

    def causes(self, shipment: Shipment) -> tuple[str, ...]:
        """Why the shipment is late, if it is. With no disruption to blame, it is plain traffic."""
        named = dict.fromkeys(
            disruption.cause for disruption in self.disruptions if disruption.hits(shipment)
        )
        return tuple(named) or ("congestion",)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        routes, shipments = [route.id for route in self.routes], [each.id for each in self.shipments]
        used_routes = [each.route for each in self.shipments]
        used_routes += [route for each in self.disruptions for route in each.routes]
        used_carriers = [each.carrier for each in self.shipments]
        used_carriers += [each.carrier for each in self.disruptions if each.carrier]
        used_shipments = [shipment for each in self.disruptions for shipment in each.shipments]
        for kind, declared, used in (
            ("route", routes, used_routes),
            ("carrier", list(self.carriers), used_carriers),
            ("shipment", shipments, used_shipments),
        ):
            if repeated := [name for name, count in Counter(declared).items() if count > 1]:
                raise ValueError(f"{kind} {repeated[0]!r} is listed twice")
            if strangers := [name for name in used if name not in declared]:
                raise ValueError(unknown(kind, strangers[0], declared))
        return self

    @model_validator(mode="after")
    def _nothing_arrives_during_play(self) -> Self:
        shortest = min(self.routes, key=lambda route: route.hours)
        if shortest.hours * HOUR <= (self.turns - 1) * self.turn_minutes:
            raise ValueError(
                f"route {shortest.id!r} would be driven before the last turn; lower turn_minutes"
            )
        return self
