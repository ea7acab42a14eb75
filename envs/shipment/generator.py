"""Unlimited crises over real Indian lanes. Nothing about an id or its place tells the good route."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from dispatchlab.envs.clock import WEEKDAYS
from dispatchlab.envs.shipment.raw_score import COMMUNICATION_WEIGHT
from dispatchlab.envs.shipment.scoring import yardstick
from dispatchlab.envs.shipment.task import Congestion, Disruption, Route, Shipment, ShipmentTask, Traffic

# Rough hours by lorry on the main road.
_LANES = {
    "Mumbai-Pune": 3.5,
    "Mumbai-Nashik": 4.0,
    "Mumbai-Surat": 6.0,
    "Mumbai-Delhi": 26.0,
    "Delhi-Agra": 3.5,
    "Delhi-Jaipur": 5.0,
    "Delhi-Chandigarh": 4.5,
    "Chennai-Bangalore": 6.0,
    "Chennai-Madurai": 8.0,
    "Bangalore-Mysore": 3.5,
    "Hyderabad-Vijayawada": 5.0,
    "Kolkata-Durgapur": 3.5,
    "Kolkata-Bhubaneswar": 8.5,
    "Kochi-Coimbatore": 4.5,
    "Mundra-Ahmedabad": 7.0,
    "Vizag-Vijayawada": 7.0,
}
_PERISHABLE_CARGO = ("vaccines", "mangoes", "fish", "milk", "flowers", "insulin")
_RELIEF_CARGO = "relief kits"
_DURABLE_CARGO = ("steel", "cotton", "phones", "tea", "tyres", "rice", "engines", "tiles", _RELIEF_CARGO)
_CARRIERS = ("Atlas", "Delta", "Eagle", "Lotus", "Metro", "Swift", "Tiger")
_ROUTE_CAUSES = ("congestion", "accident", "flooding", "landslide", "fog", "protest", "roadworks")
_CARRIER_CAUSES = ("strike", "strike", "bankruptcy")
_OPEN = (Congestion.CLEAR, Congestion.LIGHT)
_MIN_GAIN = 0.2
"""What the reference's moves alone must add to idle's raw score for a task to be kept."""


@dataclass(frozen=True)
class _Tier:
    turns: int
    layouts: tuple[tuple[tuple[int, int], ...], ...]
    """The ways to share out (shipments, route disruptions) among lanes."""
    scarce: bool = True
    """Room is short, traffic shifts, and a carrier stops work."""
    closure_odds: float = 0.0


TIERS = {
    "easy": _Tier(3, (((2, 1),),), scarce=False),
    "medium": _Tier(5, (((3, 2), (1, 0)), ((3, 1), (1, 1)), ((2, 1), (2, 1)))),
    "hard": _Tier(7, (((3, 1), (2, 1), (2, 1)), ((4, 1), (2, 1), (1, 1))), closure_odds=0.5),
}


def generate(tier: str, task_id: str, random: Random) -> ShipmentTask:
    while True:
        task = _draw_task(TIERS[tier], task_id, random)
        best = yardstick(task)
        if best.reference_raw - COMMUNICATION_WEIGHT - best.idle_raw >= _MIN_GAIN:
            return task


def _draw_task(tier: _Tier, task_id: str, random: Random) -> ShipmentTask:
    layout = random.choice(tier.layouts)
    lanes = random.sample(list(_LANES), len(layout))
    timelines = [_draw_lane(tier, count, bool(troubles), random) for count, troubles in layout]
    route_ids = _shuffled_ids("R{}", sum(map(len, timelines)), random)
    shipment_ids = _shuffled_ids("SHIP-{:03}", sum(count for count, _ in layout), random)
    causes = iter(random.sample(_ROUTE_CAUSES, len(_ROUTE_CAUSES)))
    carriers = random.sample(_CARRIERS, 3)
    routes, shipments, disruptions = [], [], []
    for lane, lane_timelines, (count, troubles) in zip(lanes, timelines, layout, strict=True):
        # The booked route is the shortest, so that no congested one is better than staying.
        hours = _LANES[lane] + random.choice((0, 0.5, 1))
        detours = [0.0, *random.choices((0, 0.5, 1, 1.5), k=len(lane_timelines) - 1)]
        booked, *others = (
            Route(id=next(route_ids), lane=lane, hours=hours + detour, traffic=tuple(timeline))
            for detour, timeline in zip(detours, lane_timelines, strict=True)
        )
        routes += [booked, *others]
        disruptions += [Disruption(cause=next(causes), routes=(booked.id,)) for _ in range(troubles)]
        for _ in range(count):
            carrier = random.choice(carriers)
            shipments.append(_draw_shipment(next(shipment_ids), booked.id, carrier, bool(troubles), random))
    if tier.scarce:
        stopped = random.choice([each.carrier for each in shipments if each.delay_h])
        disruptions.append(Disruption(cause=random.choice(_CARRIER_CAUSES), carrier=stopped))
    return ShipmentTask(
        id=task_id,
        start=f"{random.choice(WEEKDAYS)} {random.randint(4, 15):02}:{random.choice((0, 30)):02}",
        turns=tier.turns,
        carriers=tuple(carriers),
        routes=tuple(random.sample(routes, len(routes))),
        shipments=tuple(sorted(shipments, key=lambda shipment: shipment.id)),
        disruptions=tuple(disruptions),
    )


def _shuffled_ids(template: str, count: int, random: Random) -> Iterator[str]:
    return (template.format(number) for number in random.sample(range(1, count + 1), count))


def _draw_lane(tier: _Tier, shipments: int, disrupted: bool, random: Random) -> list[list[Traffic]]:
    """The traffic on each route of a lane, turn by turn, the booked route first."""

    def flowing(room: int, levels: tuple[Congestion, ...] = _OPEN) -> Traffic:
        return Traffic(congestion=random.choice(levels), room=room)

    if not disrupted:
        return [[flowing(1)], [flowing(1)]]
    closed, heavy = Traffic(congestion=Congestion.CLOSED), Traffic(congestion=Congestion.HEAVY)
    booked = closed if random.random() < tier.closure_odds else heavy
    decoys = [closed] if booked == closed else [heavy, heavy, closed, *([flowing(0)] if tier.scarce else [])]

    def decoy() -> list[Traffic]:
        first, later = random.choices(decoys, k=2)
        return _shift(first, later, random.randint(1, 2 * tier.turns), tier.turns)

    if not tier.scarce:
        good = [flowing(shipments + random.randint(0, 1))]
        return [[booked], good, *(decoy() for _ in range(random.randint(2, 3)))]
    opens = random.randint(1, tier.turns - 2)
    relief = flowing(random.choice((1, 2, 2)), (*_OPEN, *_OPEN, Congestion.MODERATE))
    jams = random.randint(opens, tier.turns + 1)
    good = _shift(flowing(1), booked, jams, tier.turns)
    return [[booked], good, _shift(random.choice(decoys), relief, opens, tier.turns), decoy()]


def _shift(first: Traffic, later: Traffic, turn: int, turns: int) -> list[Traffic]:
    """Traffic that changes at `turn`, if play lasts that long."""
    return [first] * turn + [later] if turn < turns else [first]


def _draw_shipment(shipment_id: str, route: str, carrier: str, delayed: bool, random: Random) -> Shipment:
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
