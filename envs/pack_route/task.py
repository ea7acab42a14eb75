"""A day at a parcel station, in the format of the data set `dev-front/pack-route-tasks`."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from dispatchlab.envs.base import Task
from dispatchlab.files import plain_text

DEPOT = "DEPOT"
MAX_STOPS = 500
MAX_PARCELS = 5_000
MAX_VANS = 200
MAX_LEG_S = 7 * 24 * 3600

TIERS = {
    "easy": [(stops, 2) for stops in range(5, 8)],
    "medium": [(stops, 3) for stops in range(10, 15)],
    "hard": [(20, 3), (25, 3), (30, 4), (40, 4)],
}
"""The (stops, vans) that each tier draws from. `hard` is the published mix."""

Name = Annotated[str, Field(min_length=1, max_length=200), plain_text()]


def litres(decilitres: int) -> str:
    return f"{decilitres / 10:.1f}".removesuffix(".0")


class _Published(BaseModel):
    """Others write this format too, so keys that we don't know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)


class Parcel(_Published):
    id: Name
    stop: Name
    volume_dl: int = Field(ge=1, le=10**9)


class Van(_Published):
    route: tuple[str, ...] = ()
    parcels: tuple[str, ...] | None = ()


Plan = tuple[Van, ...]


class Instance(_Published):
    stops: tuple[Name, ...] = Field(min_length=1, max_length=MAX_STOPS)
    parcels: tuple[Parcel, ...] = Field(min_length=1, max_length=MAX_PARCELS)
    vans: int = Field(ge=1, le=MAX_VANS)
    capacity_dl: int = Field(ge=1, le=10**9)
    travel_s: tuple[tuple[Annotated[int, Field(ge=0, le=MAX_LEG_S)], ...], ...]
    """Row and column 0 are the depot, and the stops follow in order."""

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

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for kind, names in (("stop", self.stops), ("parcel", [parcel.id for parcel in self.parcels])):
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
        return self

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        size = len(self.stops) + 1
        if len(self.travel_s) != size or any(len(row) != size for row in self.travel_s):
            raise ValueError(f"travel_s must be {size} by {size}: the depot and {size - 1} stops")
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


class Reference(_Published):
    """The answer key."""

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
