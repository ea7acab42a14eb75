"""A shipment crisis as data: the format of a task file."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date
from difflib import get_close_matches
from enum import StrEnum
from itertools import islice
from math import sqrt
from typing import Annotated, Any, ClassVar, Literal, Self
from unicodedata import normalize

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from dispatchlab.envs.base import Task
from dispatchlab.envs.clock import DAY, HOUR, WEEKDAYS
from dispatchlab.envs.shipment.rules.chains import JOINT, MAX_LEGS, chains, ends, through
from dispatchlab.errors import unknown
from dispatchlab.files import Record, plain_text

MAX_REGIONS = 8
MAX_SHIPMENTS = 12
MAX_ROUTES = 60
"""These two hold for each region, and for a task that has none."""
MAX_CHAINS = 50
"""Between a shipment's two ends."""
MAX_FORECAST = 5
MAX_CARRIERS = 20
MAX_DISRUPTIONS = 20
MAX_ROUTE_HOURS = 72
MAX_HOURS_OFF = 240
"""Between a shipment's ETA and the start, or its deadline."""
MAX_VALUE = 10**12
MAX_NAME_CHARS = 60
_ALIKE = 0.85
"""How near two names must be for one to be taken for a slip."""


def _in_words(cause: str) -> str:
    if not any(character.isalpha() for character in cause):
        raise ValueError(f"{cause!r:.60} names no cause; give it in words, such as 'flooding'")
    return cause


def _minute_of_week(start: str) -> int:
    day, _, time = re.sub(r"(?<=\d)T", " ", start).partition(" ")
    try:
        weekday = WEEKDAYS.index(day) if day in WEEKDAYS else date.fromisoformat(day).weekday()
        return weekday * DAY + minute_of_day(_time_of_day(time))
    except ValueError:
        raise ValueError(f"{start!r:.60} is no start such as 'Tue 09:00' or '2026-12-29 09:00'") from None


def _start(start: str) -> str:
    _minute_of_week(start)
    return start


def spelling(name: str) -> str:
    """What is left of a name without its case, spaces and kind of dash."""
    return re.sub(r"[\u2010-\u2015\u2212]", "-", "".join(normalize("NFKC", name).split())).casefold()


def _time_of_day(time: str) -> str:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", time):
        raise ValueError(f"{time!r:.60} is no time from 00:00 to 23:59")
    return time


def minute_of_day(time: str) -> int:
    hour, minute = time.split(":")
    return int(hour) * HOUR + int(minute)


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS), plain_text("<>")]
Cause = Annotated[str, Field(max_length=120), plain_text("<>"), AfterValidator(_in_words)]


class _Extended(Record):
    """Writes the keys of optional rules only where they are used, so other tasks' files hold none of them."""

    optional_rules: ClassVar[tuple[str, ...]]

    @model_serializer(mode="wrap")
    def _omit_unused(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        unused = [key for key in self.optional_rules if getattr(self, key) == fields[key].default]
        return {key: value for key, value in write(self).items() if key not in unused}

    @model_validator(mode="before")
    @classmethod
    def _null_is_unused(cls, data: Any) -> Any:
        # A data set fills in null where only some of its rows have a key.
        if not isinstance(data, Mapping):
            return data
        return {
            key: value for key, value in data.items() if value is not None or key not in cls.optional_rules
        }


class Mode(StrEnum):
    ROAD = "road"
    RAIL = "rail"
    SEA = "sea"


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


class Route(_Extended):
    optional_rules = ("region", "mode", "departs")

    id: Name
    lane: Name
    hours: float = Field(gt=0, le=MAX_ROUTE_HOURS)
    traffic: tuple[Traffic, ...] = Field(min_length=1)
    """One entry a turn; the last one lasts. Later turns' are hidden from the agent, but for a forecast."""
    region: Name | None = None
    mode: Mode = Mode.ROAD
    departs: tuple[Annotated[str, AfterValidator(_time_of_day)], ...] = Field(default=(), max_length=12)
    """Every day. With none, it can be taken at any time."""


class Hub(Record):
    """A place where a shipment can change legs."""

    name: Name
    transfer_h: float = Field(ge=0, le=72)


class Shipment(_Extended):
    optional_rules = ("customer", "eta_h")

    id: Name
    cargo: Name
    route: Name
    carrier: Name
    value: int | float = Field(ge=0, le=MAX_VALUE)
    delay_h: float = Field(ge=0, le=MAX_HOURS_OFF)
    sla_buffer_h: float = Field(ge=-MAX_HOURS_OFF, le=MAX_HOURS_OFF)
    perishable: bool = False
    customer: Name | None = None
    eta_h: float | None = Field(default=None, ge=0, le=MAX_HOURS_OFF)
    """The hours from the start to its arrival as booked, where that is known and need not be simulated."""

    @property
    def importance(self) -> float:
        # The 1 is a floor, so that relief cargo of no value matters.
        worth = 1 + sqrt(self.value / 50_000)
        return worth * (2 if self.perishable else 1) * (1.5 if self.sla_buffer_h < 0 else 1)


class Disruption(Record):
    """The cause of the trouble for shipments booked on `routes`, with `carrier`, or in `shipments`."""

    cause: Cause
    routes: tuple[Name, ...] = ()
    carrier: Name | None = None
    """A carrier named here has stopped work."""
    shipments: tuple[Name, ...] = ()


class ShipmentTask(Task, _Extended):
    optional_rules = ("forecast_turns", "hubs")

    format_version: Literal[1] = 1
    start: Annotated[str, AfterValidator(_start)] = "Mon 09:00"
    turns: int = Field(ge=1, le=20)
    turn_minutes: int = Field(default=30, ge=1)
    carriers: tuple[Name, ...] = Field(min_length=1, max_length=MAX_CARRIERS)
    routes: tuple[Route, ...] = Field(min_length=1, max_length=MAX_REGIONS * MAX_ROUTES)
    shipments: tuple[Shipment, ...] = Field(min_length=1, max_length=MAX_REGIONS * MAX_SHIPMENTS)
    disruptions: tuple[Disruption, ...] = Field(default=(), max_length=MAX_DISRUPTIONS)
    forecast_turns: int = Field(default=0, ge=0, le=MAX_FORECAST)
    """How many turns ahead the status shows the traffic."""
    hubs: tuple[Hub, ...] = Field(default=(), max_length=20)

    @property
    def start_minute(self) -> int:
        return _minute_of_week(self.start)

    @property
    def regions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(route.region for route in self.routes if route.region))

    @property
    def has_legs(self) -> bool:
        return bool(self.hubs) or any(route.departs or route.mode is not Mode.ROAD for route in self.routes)

    @property
    def one_reroute_a_turn(self) -> bool:
        """Each reroute shows its ETA, so trying them all would stand in for reading the status."""
        return bool(self.has_legs or self.forecast_turns or self.regions)

    def booked_legs(self, shipment: Shipment) -> list[str]:
        return shipment.route.split(JOINT) if JOINT in shipment.route and self.has_legs else [shipment.route]

    def chains(self) -> dict[tuple[str, str], list[str]]:
        """The ways between each shipment's two ends, in a task with legs. It stops just past the limit."""
        if not self.has_legs:
            return {}
        lanes, hubs = {route.id: route.lane for route in self.routes}, {hub.name for hub in self.hubs}
        trips = dict.fromkeys(through([lanes[leg] for leg in self.booked_legs(s)]) for s in self.shipments)
        return {trip: list(islice(chains(lanes, hubs, *trip), MAX_CHAINS + 1)) for trip in trips}

    def causes(self, shipment: Shipment) -> tuple[str, ...]:
        """Why the shipment is late, if it is. With no disruption to blame, it is plain traffic."""
        legs = set(self.booked_legs(shipment))
        named = dict.fromkeys(
            each.cause
            for each in self.disruptions
            if legs.intersection(each.routes)
            or shipment.carrier == each.carrier
            or shipment.id in each.shipments
        )
        return tuple(named) or ("congestion",)

    def misspelt_lanes(self) -> dict[str, str]:
        """Each lane, or place of a leg, that no shipment can use, with the used one that it resembles."""
        if self.has_legs:
            legs = {leg for ways in self.chains().values() for way in ways for leg in way.split(JOINT)}
            names = {place for route in self.routes for place in ends(route.lane)}
            used = {place for route in self.routes if route.id in legs for place in ends(route.lane)}
        else:
            names, used = {route.lane for route in self.routes}, self._lanes_in_play()
        spellings = {spelling(name): name for name in sorted(used)}
        return {
            name: spellings[match]
            for name in sorted(names - used)
            for match in get_close_matches(spelling(name), spellings, n=1, cutoff=_ALIKE)
        }

    def _lanes_in_play(self) -> set[str]:
        booked = {shipment.route for shipment in self.shipments}
        return {route.lane for route in self.routes if route.id in booked}

    @field_validator("routes")
    @classmethod
    def _spell_each_lane_one_way(cls, routes: tuple[Route, ...]) -> tuple[Route, ...]:
        first: dict[str, str] = {}
        lanes = [first.setdefault(spelling(route.lane), route.lane) for route in routes]
        return tuple(
            route if route.lane == lane else route.model_copy(update={"lane": lane})
            for route, lane in zip(routes, lanes, strict=True)
        )

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        routes, shipments = [route.id for route in self.routes], [each.id for each in self.shipments]
        used_routes = [leg for each in self.shipments for leg in self.booked_legs(each)]
        used_routes += [route for each in self.disruptions for route in each.routes]
        used_carriers = [each.carrier for each in self.shipments]
        used_carriers += [each.carrier for each in self.disruptions if each.carrier]
        used_shipments = [shipment for each in self.disruptions for shipment in each.shipments]
        for kind, declared, used in (
            ("route", routes, used_routes),
            ("carrier", list(self.carriers), used_carriers),
            ("shipment", shipments, used_shipments),
            ("hub", [hub.name for hub in self.hubs], []),
        ):
            if repeated := [name for name, count in Counter(declared).items() if count > 1]:
                raise ValueError(f"{kind} {repeated[0]!r} is listed twice")
            if strangers := [name for name in used if name not in declared]:
                raise ValueError(unknown(kind, strangers[0], declared))
        return self

    @model_validator(mode="after")
    def _regions_are_whole(self) -> Self:
        regions = self.regions
        if regions and (self.has_legs or self.forecast_turns):
            raise ValueError("a task with regions can't have forecast_turns, hubs, a mode or departs")
        if len(regions) > MAX_REGIONS:
            raise ValueError(f"{len(regions)} regions, but at most {MAX_REGIONS} are allowed")
        lanes: dict[str, str | None] = {}
        for route in self.routes if regions else ():
            if route.region is None:
                raise ValueError(f"route {route.id!r} has no region; give one to every route or to none")
            if (region := lanes.setdefault(route.lane, route.region)) != route.region:
                raise ValueError(f"route {route.id!r} is in {route.region!r}, but its lane is in {region!r}")
        return self

    @model_validator(mode="after")
    def _small_enough_to_search(self) -> Self:
        region_of = {route.id: route.region for route in self.routes}
        for kind, most, regions in (
            ("routes", MAX_ROUTES, list(region_of.values())),
            ("shipments", MAX_SHIPMENTS, [region_of.get(each.route) for each in self.shipments]),
        ):
            ((region, count),) = Counter(regions).most_common(1)
            if count > most:
                where = f"region {region!r}" if region else "a task without regions"
                raise ValueError(f"{count} {kind}, but {where} can have at most {most}")
        return self

    @model_validator(mode="after")
    def _legs_join(self) -> Self:
        if not self.has_legs:
            return self
        if stated := [shipment.id for shipment in self.shipments if shipment.eta_h is not None]:
            raise ValueError(f"shipment {stated[0]!r}: eta_h can't go with hubs, a mode or departs")
        for route in self.routes:
            origin, destination = ends(route.lane)
            if route.lane.count("-") != 1 or not origin or not destination or origin == destination:
                raise ValueError(
                    f"route {route.id!r}: a leg's lane must be two places and one hyphen, not {route.lane!r}"
                )
            if JOINT in route.id:
                raise ValueError(f"route {route.id!r}: a leg's id can't hold {JOINT!r}, which joins legs")
        places = dict.fromkeys(place for route in self.routes for place in ends(route.lane))
        if strangers := [hub.name for hub in self.hubs if hub.name not in places]:
            raise ValueError(f"hubs: {unknown('place', strangers[0], places)}")
        ways = self.chains()
        for (origin, destination), found in ways.items():
            if len(found) > MAX_CHAINS:
                raise ValueError(
                    f"over {MAX_CHAINS} chains lead from {origin} to {destination}; drop some legs"
                )
        for shipment in self.shipments:
            if not any(shipment.route in found for found in ways.values()):
                raise ValueError(
                    f"shipment {shipment.id!r}: {shipment.route!r} is no chain. "
                    f"Up to {MAX_LEGS} legs must meet at hubs, and pass no place twice"
                )
        return self

    @model_validator(mode="after")
    def _nothing_arrives_during_play(self) -> Self:
        if self.has_legs:
            hours = {route.id: route.hours for route in self.routes}
            ways = [way for found in self.chains().values() for way in found]
            hours = {way: sum(hours[leg] for leg in way.split(JOINT)) for way in ways}
        else:
            in_play = self._lanes_in_play()
            hours = {route.id: route.hours for route in self.routes if route.lane in in_play}
        shortest = min(hours, key=hours.__getitem__)
        if hours[shortest] * HOUR <= (self.turns - 1) * self.turn_minutes:
            raise ValueError(f"route {shortest!r} would be driven before the last turn; lower turn_minutes")
        return self
