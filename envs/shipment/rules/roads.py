"""Routes as they are in one turn, and how long they take. All durations are minutes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dispatchlab.envs.clock import DAY, HOUR
from dispatchlab.envs.shipment.rules.chains import JOINT, ends, through
from dispatchlab.envs.shipment.task import Congestion, Mode, ShipmentTask, minute_of_day

SLOWDOWN = {
    Congestion.CLEAR: 0,
    Congestion.LIGHT: 15,
    Congestion.MODERATE: 90,
    Congestion.HEAVY: 0,
    Congestion.CLOSED: 2 * HOUR,
}
"""Time on top of the drive and the queue, which priority can't shorten."""
_BEST_TO_WORST = tuple(Congestion)


class Stage(NamedTuple):
    """One leg of a journey."""

    leg: "Road"
    reached: int
    transferred: int
    departs: int
    arrives: int


@dataclass(frozen=True)
class Road:
    """A route, or a chain of them, as it is this turn."""

    id: str
    lane: str
    drive: int
    congestion: Congestion
    room: int
    region: str | None = None
    mode: Mode = Mode.ROAD
    departures: tuple[int, ...] = ()
    """Minutes of the day. With none, it can be taken at any time."""
    transfer: int = 0
    """The time to change onto it, at the hub where it begins."""
    chained: tuple["Road", ...] = ()

    @property
    def flowing(self) -> bool:
        return self.congestion not in (Congestion.HEAVY, Congestion.CLOSED)

    @property
    def minutes(self) -> int:
        """The time under way, without transfers and waits."""
        return self.drive + SLOWDOWN[self.congestion]

    @property
    def legs(self) -> tuple["Road", ...]:
        return self.chained or (self,)

    @cached_property
    def leg_ids(self) -> frozenset[str]:
        return frozenset(leg.id for leg in self.legs)

    def journey(self, ready: int) -> Iterator[Stage]:
        last = None
        for leg in self.legs:
            stays_aboard = last is None or last.mode is leg.mode is Mode.ROAD
            transferred = ready + (0 if stays_aboard else leg.transfer)
            departs = transferred + min(((time - transferred) % DAY for time in leg.departures), default=0)
            yield Stage(leg, ready, transferred, departs, departs + leg.minutes)
            last, ready = leg, departs + leg.minutes

    def arrival(self, ready: int) -> int:
        if not self.chained and not self.departures:
            return ready + self.minutes
        *_, last = self.journey(ready)
        return last.arrives


def chain(legs: Sequence[Road]) -> Road:
    """The legs as one route, which is as congested as the worst of them."""
    if len(legs) == 1:
        return legs[0]
    return Road(
        id=JOINT.join(leg.id for leg in legs),
        lane="-".join(through([leg.lane for leg in legs])),
        drive=sum(leg.drive for leg in legs),
        congestion=max((leg.congestion for leg in legs), key=_BEST_TO_WORST.index),
        room=min(leg.room for leg in legs),
        chained=tuple(legs),
    )


def roads_by_turn(task: ShipmentTask) -> list[dict[str, Road]]:
    """For each turn, every route, and every chain that some shipment could take."""
    chains = [key.split(JOINT) for lane in task.chains().values() for key in lane]
    turns: list[dict[str, Road]] = []
    roads = _opening_roads(task)
    for turn in range(task.turns):
        for route in task.routes:
            if 0 < turn < len(route.traffic):
                now = route.traffic[turn]
                roads[route.id] = replace(roads[route.id], congestion=now.congestion, room=now.room)
        joined = (chain([roads[leg] for leg in legs]) for legs in chains)
        turns.append(roads | {road.id: road for road in joined})
    return turns


def _opening_roads(task: ShipmentTask) -> dict[str, Road]:
    has_legs, transfers = task.has_legs, {hub.name: round(hub.transfer_h * HOUR) for hub in task.hubs}
    return {
        route.id: Road(
            id=route.id,
            lane="-".join(ends(route.lane)) if has_legs else route.lane,
            drive=round(route.hours * HOUR),
            congestion=route.traffic[0].congestion,
            room=route.traffic[0].room,
            region=route.region,
            mode=route.mode,
            departures=tuple(sorted({*map(minute_of_day, route.departs)})),
            transfer=transfers.get(ends(route.lane)[0], 0),
        )
        for route in task.routes
    }
