"""The pieces that every tier's tasks are drawn from."""

from collections.abc import Iterable, Iterator
from random import Random

from dispatchlab.envs.clock import WEEKDAYS
from dispatchlab.envs.shipment.task import Congestion, Route, Shipment, Traffic

_PERISHABLE_CARGO = ("vaccines", "mangoes", "fish", "milk", "flowers", "insulin")
_RELIEF_CARGO = "relief kits"
_DURABLE_CARGO = ("steel", "cotton", "phones", "tea", "tyres", "rice", "engines", "tiles", _RELIEF_CARGO)
CARRIERS = ("Atlas", "Delta", "Eagle", "Lotus", "Metro", "Swift", "Tiger")
_OPEN = (Congestion.CLEAR, Congestion.LIGHT)
CLOSED, HEAVY = Traffic(congestion=Congestion.CLOSED), Traffic(congestion=Congestion.HEAVY)


def draw_start(random: Random) -> str:
    return f"{random.choice(WEEKDAYS)} {random.randint(4, 15):02}:{random.choice((0, 30)):02}"


def shuffled_ids(template: str, count: int, random: Random) -> Iterator[str]:
    return (template.format(number) for number in random.sample(range(1, count + 1), count))


def in_id_order(shipments: Iterable[Shipment]) -> tuple[Shipment, ...]:
    return tuple(sorted(shipments, key=lambda shipment: shipment.id))


def flowing(room: int, random: Random, levels: tuple[Congestion, ...] = _OPEN) -> Traffic:
    return Traffic(congestion=random.choice(levels), room=room)


def draw_traffic(
    shipments: int, disrupted: bool, random: Random, *, turns: int, scarce: bool, closure_odds: float
) -> list[list[Traffic]]:
    """The traffic on each route of a lane, turn by turn, the booked route first."""
    if not disrupted:
        return [[flowing(1, random)], [flowing(1, random)]]
    booked = CLOSED if random.random() < closure_odds else HEAVY
    decoys = (
        [CLOSED] if booked == CLOSED else [HEAVY, HEAVY, CLOSED, *([flowing(0, random)] if scarce else [])]
    )

    def decoy() -> list[Traffic]:
        first, later = random.choices(decoys, k=2)
        return _changing(first, later, random.randint(1, 2 * turns), turns)

    if not scarce:
        good = [flowing(shipments + random.randint(0, 1), random)]
        return [[booked], good, *(decoy() for _ in range(random.randint(2, 3)))]
    opens = random.randint(1, turns - 2)
    relief = flowing(random.choice((1, 2, 2)), random, (*_OPEN, *_OPEN, Congestion.MODERATE))
    jams = random.randint(opens, turns + 1)
    good = _changing(flowing(1, random), booked, jams, turns)
    return [[booked], good, _changing(random.choice(decoys), relief, opens, turns), decoy()]


def _changing(first: Traffic, later: Traffic, turn: int, turns: int) -> list[Traffic]:
    """Traffic that changes at `turn`, if play lasts that long."""
    return [first] * turn + [later] if turn < turns else [first]


def draw_routes(
    lane: str,
    hours: float,
    traffic: list[list[Traffic]],
    ids: Iterator[str],
    random: Random,
    region: str | None = None,
) -> list[Route]:
    """The booked route comes first and is the shortest, so that no congested one is better than staying."""
    hours += random.choice((0, 0.5, 1))
    detours = [0.0, *random.choices((0, 0.5, 1, 1.5), k=len(traffic) - 1)]
    return [
        Route(id=next(ids), lane=lane, hours=hours + detour, traffic=tuple(timeline), region=region)
        for detour, timeline in zip(detours, traffic, strict=True)
    ]


def draw_shipment(shipment_id: str, route: str, carrier: str, delayed: bool, random: Random) -> Shipment:
    cargo = random.choice((*_PERISHABLE_CARGO, *_DURABLE_CARGO))
    delay = random.randint(4, 10) / 2 if delayed else 0
    return Shipment(
        id=shipment_id,
        cargo=cargo,
        route=route,
        carrier=carrier,
        value=0 if cargo == _RELIEF_CARGO else 1000 * round(10 ** random.uniform(1, 2.7)),
        delay_h=delay,
        sla_buffer_h=random.randint(-4, 1) / 2 if delayed else random.randint(2, 6) / 2,
        perishable=cargo in _PERISHABLE_CARGO,
    )
