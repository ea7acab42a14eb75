"""A day at a parcel station: the format of the data set `dev-front/pack-route-tasks`, and further rules."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from dispatchlab.envs.base import Task
from dispatchlab.errors import unknown
from dispatchlab.files import plain_text

DEPOT = "DEPOT"
MAX_STOPS = 500
MAX_PARCELS = 5_000
MAX_VANS = 200
MAX_LEG_S = 7 * 24 * 3600
MAX_AMOUNT = 10**9
"""Of decilitres or of grams."""
UNLIMITED = 10**13
"""More than any load, and later than any time."""

TIERS = {
    "easy": [(stops, 2) for stops in range(5, 8)],
    "medium": [(stops, 3) for stops in range(10, 15)],
    "hard": [(20, 3), (25, 3), (30, 4), (40, 4)],
}
"""The (stops, vans) that each tier of plain days draws from. `hard` is the published mix."""

_DESCRIPTIVE_KEYS = {
    *("address", "city", "comment", "customer", "date", "depot", "description", "id", "label", "lat", "lng"),
    *("meta", "name", "note", "notes", "source"),
}


def _in_order(span: tuple[int, int]) -> tuple[int, int]:
    if span[1] < span[0]:
        raise ValueError(f"{list(span)} ends before it starts")
    return span


Name = Annotated[str, Field(min_length=1, max_length=200), plain_text()]
Seconds = Annotated[int, Field(ge=0, le=MAX_LEG_S)]
Span = Annotated[tuple[Seconds, Seconds], AfterValidator(_in_order)]
"""From and until, in seconds since midnight."""
Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]
Capacity = Annotated[int, Field(ge=1, le=MAX_AMOUNT)]


def litres(decilitres: int) -> str:
    return f"{decilitres / 10:.1f}".removesuffix(".0")


def kilos(grams: int) -> str:
    return f"{grams / 1000:.3f}".rstrip("0").removesuffix(".")


class Load(NamedTuple):
    """What is carried, or the room for it."""

    dl: int = 0
    g: int = 0

    @classmethod
    def of(cls, loads: Iterable["Load"]) -> "Load":
        return cls(*map(sum, zip(*loads, strict=True)))

    def less(self, other: "Load") -> "Load":
        return Load(self.dl - other.dl, self.g - other.g)

    def holds(self, other: "Load") -> bool:
        return other.dl <= self.dl and other.g <= self.g


class _Published(BaseModel):
    """Others write this format too, so keys that we don't know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)


class _Rules(_Published):
    """A key here that we don't know may be a constraint, unless it plainly describes."""

    _added_keys: ClassVar[tuple[str, ...]] = ()
    """Those beyond the published format. They are written only where they are set."""

    def _unknown_keys(self) -> list[str]:
        extra = self.model_extra or {}
        return [key for key, value in extra.items() if value is not None and key not in _DESCRIPTIVE_KEYS]

    @model_serializer(mode="wrap")
    def _without_unset_keys(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = write(self)
        implied = ("vans", "capacity_dl") if fields.get("fleet") else ()
        return {
            key: value
            for key, value in fields.items()
            if key not in implied and not (key in self._added_keys and value is None)
        }


class Parcel(_Rules):
    _added_keys = ("weight_g",)

    id: Name
    stop: Name
    volume_dl: Amount
    weight_g: Amount | None = None

    @property
    def load(self) -> Load:
        return Load(self.volume_dl, self.weight_g or 0)


class Vehicle(_Rules):
    """A van of the fleet. What is left out has no limit."""

    _added_keys = ("capacity_dl", "capacity_g", "shift_s")

    id: Name
    capacity_dl: Capacity | None = None
    capacity_g: Capacity | None = None
    shift_s: Span | None = None
    """It leaves the depot and is back within this."""

    @property
    def room(self) -> Load:
        return Load(self.capacity_dl or UNLIMITED, self.capacity_g or UNLIMITED)

    @property
    def shift(self) -> tuple[int, int]:
        return self.shift_s or (0, UNLIMITED)


class News(_Rules):
    """What happens during the day, and is not shown before."""

    _added_keys = ("van_out",)

    at_s: Seconds
    new_stops: tuple[Name, ...] = ()
    """Their parcels come in to the depot then."""
    van_out: Name | None = None
    """This van has turned back with a fault. It is in the depot by then, and drives no more."""


class Van(_Published):
    """A van's part of a plan. Where the day has a `fleet`, a key `van` may say which it is."""

    route: tuple[str, ...] = ()
    parcels: tuple[str, ...] | None = ()

    @property
    def vehicle_id(self) -> str | None:
        """The key `van`. An entry without it goes to the van that has its place in the fleet."""
        name = (self.model_extra or {}).get("van")
        return str(name) if isinstance(name, str | int) else None


Plan = tuple[Van, ...]


class Instance(_Rules):
    _added_keys = ("fleet", "windows_s", "service_s", "news")

    stops: tuple[Name, ...] = Field(min_length=1, max_length=MAX_STOPS)
    parcels: tuple[Parcel, ...] = Field(min_length=1, max_length=MAX_PARCELS)
    vans: int = Field(ge=1, le=MAX_VANS)
    capacity_dl: Capacity
    """With a `fleet`, this is its largest van's, and neither it nor `vans` is written."""
    travel_s: tuple[tuple[Seconds, ...], ...]
    """Row and column 0 are the depot, and the stops follow in order."""
    fleet: tuple[Vehicle, ...] | None = Field(default=None, min_length=1)
    windows_s: tuple[Span | None, ...] | None = None
    """For each stop, when its service may start."""
    service_s: tuple[Seconds, ...] | None = None
    """For each stop, how long a van stays."""
    news: News | None = None

    @property
    def plain(self) -> bool:
        """It has the published rules alone: like vans, volume, and no clock."""
        return not (self.fleet or self.windows_s or self.service_s or self.news)

    @property
    def timed(self) -> bool:
        """The clock can make a plan invalid."""
        return any(self.windows_s or ()) or any(vehicle.shift_s for vehicle in self.fleet or ())

    def unknown_keys(self) -> list[str]:
        """Those of the day and its parcels that may be rules, and that no plan is checked against."""
        return sorted({key for part in (self, *self.parcels) for key in part._unknown_keys()})

    def vehicles(self) -> tuple[Vehicle, ...]:
        """The fleet, whether it is listed or counted."""
        return self.fleet or (Vehicle(id="van", capacity_dl=self.capacity_dl),) * self.vans

    def with_fleet(self, fleet: Sequence[Vehicle]) -> "Instance":
        return self.model_copy(update={"fleet": tuple(fleet), **_implied_by(fleet)})

    def with_only(self, parcel_ids: Collection[str]) -> "Instance":
        """The day of these parcels, of which there must be one, with no news."""
        parcels = tuple(parcel for parcel in self.parcels if parcel.id in parcel_ids)
        served = {parcel.stop for parcel in parcels}
        kept = [number for number, stop in enumerate(self.stops) if stop in served]
        nodes = [0, *(number + 1 for number in kept)]
        by_stop = {"stops": self.stops, "windows_s": self.windows_s, "service_s": self.service_s}
        changes = {
            key: values and tuple(values[number] for number in kept) for key, values in by_stop.items()
        }
        travel = tuple(tuple(self.travel_s[a][b] for b in nodes) for a in nodes)
        return self.model_copy(update={**changes, "parcels": parcels, "travel_s": travel, "news": None})

    def parcels_by_stop(self) -> dict[str, list[Parcel]]:
        parcels: dict[str, list[Parcel]] = {stop: [] for stop in self.stops}
        for parcel in self.parcels:
            parcels[parcel.stop].append(parcel)
        return parcels

    def stop_volumes(self) -> dict[str, int]:
        return {
            stop: sum(each.volume_dl for each in parcels) for stop, parcels in self.parcels_by_stop().items()
        }

    def volumes(self) -> list[int]:
        return [parcel.volume_dl for parcel in self.parcels]

    def parcel_nodes(self) -> list[int]:
        """Each parcel's row in `travel_s`."""
        nodes = {stop: node for node, stop in enumerate(self.stops, start=1)}
        return [nodes[parcel.stop] for parcel in self.parcels]

    @property
    def volume_dl(self) -> int:
        return sum(self.volumes())

    @model_validator(mode="before")
    @classmethod
    def _count_the_fleet(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if data.get("vans") is not None and data.get("capacity_dl") is not None:
            return _as_published(data)
        if data.get("fleet") is None:
            return data
        if data.get("vans") is not None or data.get("capacity_dl") is not None:
            raise ValueError("give either fleet, or vans and capacity_dl")
        with suppress(TypeError, ValueError):
            return data | _implied_by([Vehicle.model_validate(each) for each in data["fleet"]])
        return data | {"vans": 1, "capacity_dl": 1}  # so that the fleet's own error is the first

    @model_validator(mode="after")
    def _knows_every_rule(self) -> Self:
        """The published format has no fleet, and may hold any key."""
        for part in (self, *self.parcels, *self.fleet, self.news) if self.fleet else ():
            if part and (keys := part._unknown_keys()):
                raise ValueError(
                    f"{unknown('key', keys[0], type(part).model_fields).rstrip('?')}. It may be a rule that "
                    "a plan must keep, so it can't be passed over; if it is none, move it to `meta`"
                )
        return self

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        van_ids = [vehicle.id for vehicle in self.fleet or ()]
        parcel_ids = [parcel.id for parcel in self.parcels]
        for kind, names in (("stop", self.stops), ("parcel", parcel_ids), ("van", van_ids)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{kind} {repeated[0]!r} is listed twice")
        stops = set(self.stops)
        if DEPOT in stops:
            raise ValueError(f"{DEPOT} is implicit, and can't be listed as a stop")
        for parcel in self.parcels:
            if parcel.stop not in stops:
                raise ValueError(f"parcel {parcel.id!r} goes to the unknown stop {parcel.stop!r}")
        if empty := [stop for stop, parcels in self.parcels_by_stop().items() if not parcels]:
            raise ValueError(f"stop {empty[0]!r} has no parcel")
        if self.news:
            if not self.fleet:
                raise ValueError("a day with news needs a fleet")
            if self.news.van_out not in (None, *van_ids):
                raise ValueError(f"news: {unknown('van', str(self.news.van_out), van_ids)}")
            if not set(self.news.new_stops) < stops:
                raise ValueError("news: new_stops must be some of the stops, and not all")
        return self

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        size = len(self.stops) + 1
        if len(self.travel_s) != size or any(len(row) != size for row in self.travel_s):
            raise ValueError(f"travel_s must be {size} by {size}: the depot and {size - 1} stops")
        for key, values in (("windows_s", self.windows_s), ("service_s", self.service_s)):
            if values is not None and len(values) != len(self.stops):
                raise ValueError(f"{key} must have an entry for each of the {len(self.stops)} stops")
        if not self.plain:  # what can't be served is named, and the rest is planned
            return self
        largest = max(self.parcels, key=lambda parcel: parcel.volume_dl)
        if largest.volume_dl > self.capacity_dl:
            raise ValueError(
                f"parcel {largest.id!r} ({largest.volume_dl} dl) is larger than a van ({self.capacity_dl} dl)"
            )
        if self.volume_dl > self.vans * self.capacity_dl:
            raise ValueError(
                f"the fleet is too small: {self.vans} vans of {litres(self.capacity_dl)} l "
                f"for {litres(self.volume_dl)} l of parcels"
            )
        return self


def _as_published(day: dict[str, Any]) -> dict[str, Any]:
    """That format left our keys free. Where one holds something else, it is kept as `own_KEY`."""

    def set_aside(fields: dict[str, Any], foreign: Collection[str]) -> dict[str, Any]:
        return {
            f"own_{key}" if key in foreign and value is not None else key: value
            for key, value in fields.items()
        }

    by_stop = [key for key in ("windows_s", "service_s") if not isinstance(day.get(key), list | tuple)]
    our_news = isinstance(news := day.get("news"), News) or (isinstance(news, dict) and "at_s" in news)
    day = set_aside(day, ["fleet", *by_stop] if our_news else ["fleet", "news", *by_stop])
    if isinstance(parcels := day.get("parcels"), list):
        day["parcels"] = [
            set_aside(each, ["weight_g"])
            if isinstance(each, dict) and not _whole(each.get("weight_g"))
            else each
            for each in parcels
        ]
    return day


def _whole(amount: object) -> bool:
    return isinstance(amount, int | float) and amount >= 0 and amount % 1 == 0


def _implied_by(fleet: Sequence[Vehicle]) -> dict[str, int]:
    return {"vans": len(fleet), "capacity_dl": max(vehicle.capacity_dl or MAX_AMOUNT for vehicle in fleet)}


class Reference(_Published):
    """The answer key. Its plan serves every stop."""

    optimum_s: int = Field(ge=0, le=10**12)
    floor_s: int = Field(ge=0, le=10**12)
    plans: dict[str, Plan | None] | None = None


class PackRouteTask(Task):
    instance: Instance
    reference: Reference | None = None
    meta: dict[str, Any] | None = None

    @property
    def family(self) -> str:
        return self.id.partition("-spread-")[0]

    @property
    def benchmark(self) -> bool:
        """It was read from a CVRPLIB or Solomon file, whose costs are distances."""
        return isinstance((self.meta or {}).get("benchmark_scale"), int)

    def in_own_unit(self, cost_s: int) -> str:
        """A benchmark's distances are multiplied by its scale, to make them whole."""
        scale = (self.meta or {})["benchmark_scale"] if self.benchmark else 1
        return str(cost_s) if scale <= 1 else f"{cost_s / scale:.{len(str(scale)) - 1}f}"
