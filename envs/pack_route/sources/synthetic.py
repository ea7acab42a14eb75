"""Routes to cut tasks from, and the synthetic ones, which are free of any licence."""

from dataclasses import dataclass, field
from math import hypot
from random import Random
from typing import Any


@dataclass(frozen=True)
class DeliveryRoute:
    """One van's day. Index 0 of `travel_s` is the depot, and the stops follow."""

    token: str
    parcels_dl: list[list[int]]
    travel_s: list[list[int]]
    meta: dict[str, Any] = field(default_factory=dict)
    lat_lng: list[tuple[float, float]] | None = None


# These figures are fitted to the Amazon challenge's routes. docs/pack_route.md sets the two side by side.
_LN_VOLUME_DL = (3.97, 1.17)
_VOLUME_RANGE_DL = (1, 1500)
_PARCELS_A_STOP = {1: 62, 2: 24, 3: 11, 4: 2, 5: 1}
_DEPOT_LEG_S = (750, 2650)
_LN_SPREAD_S = (5.05, 0.17)
_PULL_AWAY_S = 55
_STREET_NOISE = 0.13
_ONE_WAY_NOISE = 0.06

_TOWN_S = 700
"""The deviation of a town's stops from its depot, along each axis."""


def synthetic_route(stops: int, random: Random) -> DeliveryRoute:
    """A cluster of stops, far from its depot. The noise on each leg breaks the triangle inequality."""
    spread = random.lognormvariate(*_LN_SPREAD_S)
    places = [(random.uniform(*_DEPOT_LEG_S), 0.0)]
    places += [(random.gauss(0, spread), random.gauss(0, spread)) for _ in range(stops)]
    # A long drive averages out its streets, so a depot leg varies little.
    travel, parcels = _travel(places, 0.2, random), _parcels(stops, random)
    token = f"{random.getrandbits(48):012x}"
    return DeliveryRoute(token, parcels, travel, {"route_id": f"synthetic-{token}"})


def synthetic_town(stops: int, random: Random) -> DeliveryRoute:
    """Stops all round their depot, far enough apart for the clock to matter. It is fitted to no data."""
    places = [(0.0, 0.0), *((random.gauss(0, _TOWN_S), random.gauss(0, _TOWN_S)) for _ in range(stops))]
    meta = {"x": [round(x) for x, _ in places], "y": [round(y) for _, y in places]}
    return DeliveryRoute("town", _parcels(stops, random), _travel(places, 1, random), meta)


def _travel(places: list[tuple[float, float]], depot_damping: float, random: Random) -> list[list[int]]:
    travel = [[0] * len(places) for _ in places]
    for a, (ax, ay) in enumerate(places):
        for b, (bx, by) in enumerate(places[:a]):
            damping = 1 if b else depot_damping
            seconds = (_PULL_AWAY_S + hypot(ax - bx, ay - by)) * random.lognormvariate(
                0, damping * _STREET_NOISE
            )
            for origin, destination in ((a, b), (b, a)):
                travel[origin][destination] = round(
                    seconds * random.lognormvariate(0, damping * _ONE_WAY_NOISE)
                )
    return travel


def _parcels(stops: int, random: Random) -> list[list[int]]:
    counts = random.choices(list(_PARCELS_A_STOP), list(_PARCELS_A_STOP.values()), k=stops)
    return [[synthetic_volume(random) for _ in range(count)] for count in counts]


def synthetic_volume(random: Random) -> int:
    smallest, largest = _VOLUME_RANGE_DL
    return min(largest, max(smallest, round(random.lognormvariate(*_LN_VOLUME_DL))))
