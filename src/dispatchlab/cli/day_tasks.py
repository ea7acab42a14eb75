"""The flags of `tasks` that make pack_route's tasks from a user's own tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from dispatchlab.cli.output import note
from dispatchlab.envs import Task
from dispatchlab.envs.formats import Split
from dispatchlab.errors import InputError

if TYPE_CHECKING:
    from dispatchlab.envs.pack_route.sources.own_day import DayTables

_SPEEDS_KMH = (1, 1000)

Orders = Annotated[Path | None, Option(help="pack_route: your own day's orders, as CSV or xlsx.")]
Parcels = Annotated[Path | None, Option(help="As --orders, but parcels that overfill the vans are refused.")]
Stops = Annotated[
    Path | None, Option(help="pack_route: your stops or one day's orders, to draw --count days from.")
]
DayStops = Annotated[int | None, Option(min=1, help="The most stops of such a day. 20 if left out.")]
Fleet = Annotated[Path | None, Option(help="Your table of vans, with their limits and shifts.")]
Vans = Annotated[int | None, Option(min=1, help="Or a number of like vans.")]
CapacityL = Annotated[float | None, Option(help="The litres that each of those holds.")]
Shift = Annotated[str | None, Option(metavar="HH:MM-HH:MM", help="For the vans that have none.")]
Depot = Annotated[str | None, Option(metavar="LAT,LNG|NAME", help="By default the first place in --times.")]
Times = Annotated[Path | None, Option(help="Travel times: a square table, or a list of pairs.")]
TimeUnit = Annotated[Literal["s", "min", "h"] | None, Option(help="Theirs, if the header names none.")]
SpeedKmh = Annotated[float | None, Option(help="Without --times: along straight lines. 25 if left out.")]

Jobs = Callable[[Split, int, int], Iterator[Callable[[], Task]]]
"""For a split, a count and a seed."""


@dataclass(frozen=True)
class DayFlags:
    orders: Path | None
    parcels: Path | None
    stops: Path | None
    day_stops: int | None
    fleet: Path | None
    vans: int | None
    capacity_l: float | None
    shift: str | None
    depot: str | None
    times: Path | None
    time_unit: str | None
    speed_kmh: float | None

    @property
    def given(self) -> list[str]:
        return [
            f"--{each.name.replace('_', '-')}"
            for each in fields(self)
            if getattr(self, each.name) is not None
        ]

    @property
    def files(self) -> tuple[Path | None, ...]:
        return self.orders, self.parcels, self.stops, self.fleet, self.times

    def task(self, task_id: str, columns: Sequence[str]) -> Task:
        from dispatchlab.envs.pack_route.sources.own_day import read_day

        return read_day(task_id, self._tables(columns), note, strict=self.parcels is not None)

    def network(self, columns: Sequence[str]) -> Jobs:
        from dispatchlab.envs.pack_route.sources.own_day import read_network
        from dispatchlab.envs.pack_route.sources.own_network import DEFAULT_STOPS, draw_day

        draw = partial(draw_day, read_network(self._tables(columns), note), self.day_stops or DEFAULT_STOPS)
        return lambda split, count, seed: (partial(draw, split, index, seed) for index in range(count))

    def _tables(self, columns: Sequence[str]) -> "DayTables":
        from dispatchlab.envs.pack_route.sources.own_day import DayTables

        self._check()
        (orders,) = filter(None, (self.orders, self.parcels, self.stops))
        return DayTables(
            orders,
            self.fleet,
            self.vans,
            self.capacity_l,
            self.shift,
            self.times,
            self.time_unit,
            self.depot,
            self.speed_kmh,
            columns,
        )

    def _check(self) -> None:
        from dispatchlab.envs.pack_route.sources.geography import parse_depot

        given = set(self.given)
        for clash in (
            *({"--orders", "--parcels"}, {"--orders", "--stops"}, {"--parcels", "--stops"}),
            *({"--fleet", "--vans"}, {"--fleet", "--capacity-l"}, {"--times", "--speed-kmh"}),
        ):
            if clash <= given:
                raise InputError(f"choose one of {' and '.join(sorted(clash))}")
        for flag, partner in (("--day-stops", "--stops"), ("--time-unit", "--times")):
            if flag in given and partner not in given:
                raise InputError(f"{flag} goes with {partner}")
        missing = [] if self.orders or self.parcels or self.stops else ["--orders"]
        if like_vans := given & {"--vans", "--capacity-l"}:
            missing += {"--vans", "--capacity-l"} - like_vans
        elif not self.fleet:
            missing.append("--fleet (or --vans and --capacity-l)")
        if not self.times and not (self.depot and parse_depot(self.depot)):
            missing.append("--times (or --depot LAT,LNG)")
        if missing:
            raise InputError(f"your own day also needs {', '.join(missing)}")
        slowest, fastest = _SPEEDS_KMH
        if self.speed_kmh is not None and not slowest <= self.speed_kmh <= fastest:
            raise InputError(f"--speed-kmh must lie between {slowest} and {fastest}, not {self.speed_kmh}")
