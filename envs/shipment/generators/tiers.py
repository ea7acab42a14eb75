"""Unlimited crises over real Indian lanes. Nothing about an id or its place tells the good route."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from dispatchlab.envs.shipment.generators import kolkata, mundra, vizag
from dispatchlab.envs.shipment.generators.draws import (
    CARRIERS,
    draw_routes,
    draw_shipment,
    draw_start,
    draw_traffic,
    in_id_order,
    shuffled_ids,
)
from dispatchlab.envs.shipment.rules.raw_score import COMMUNICATION_WEIGHT
from dispatchlab.envs.shipment.scoring import score_range
from dispatchlab.envs.shipment.task import Disruption, ShipmentTask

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
ROUTE_CAUSES = ("congestion", "accident", "flooding", "landslide", "fog", "protest", "roadworks")
CARRIER_CAUSES = ("strike", "strike", "bankruptcy")
_MIN_GAIN = 0.2
"""What the reference's moves alone must add to idle's raw score for a task to be kept."""


@dataclass(frozen=True)
class Tier:
    turns: int
    layouts: tuple[tuple[tuple[int, int], ...], ...]
    """The ways to share out (shipments, route disruptions) among lanes."""
    scarce: bool = True
    """Room is short, traffic shifts, and a carrier stops work."""
    closure_odds: float = 0.0


def _draw_task(tier: Tier, task_id: str, random: Random) -> ShipmentTask:
    layout = random.choice(tier.layouts)
    lanes = random.sample(list(_LANES), len(layout))
    traffic = partial(draw_traffic, turns=tier.turns, scarce=tier.scarce, closure_odds=tier.closure_odds)
    timelines = [traffic(count, bool(troubles), random) for count, troubles in layout]
    route_ids = shuffled_ids("R{}", sum(map(len, timelines)), random)
    shipment_ids = shuffled_ids("SHIP-{:03}", sum(count for count, _ in layout), random)
    causes = iter(random.sample(ROUTE_CAUSES, len(ROUTE_CAUSES)))
    carriers = random.sample(CARRIERS, 3)
    routes, shipments, disruptions = [], [], []
    for lane, lane_timelines, (count, troubles) in zip(lanes, timelines, layout, strict=True):
        booked, *others = draw_routes(lane, _LANES[lane], lane_timelines, route_ids, random)
        routes += [booked, *others]
        disruptions += [Disruption(cause=next(causes), routes=(booked.id,)) for _ in range(troubles)]
        for _ in range(count):
            carrier = random.choice(carriers)
            shipments.append(draw_shipment(next(shipment_ids), booked.id, carrier, bool(troubles), random))
    if tier.scarce:
        stopped = random.choice([each.carrier for each in shipments if each.delay_h])
        disruptions.append(Disruption(cause=random.choice(CARRIER_CAUSES), carrier=stopped))
    return ShipmentTask(
        id=task_id,
        start=draw_start(random),
        turns=tier.turns,
        carriers=tuple(carriers),
        routes=tuple(random.sample(routes, len(routes))),
        shipments=in_id_order(shipments),
        disruptions=tuple(disruptions),
    )


BASIC_TIERS = {
    "easy": Tier(3, (((2, 1),),), scarce=False),
    "medium": Tier(5, (((3, 2), (1, 0)), ((3, 1), (1, 1)), ((2, 1), (2, 1)))),
    "hard": Tier(7, (((3, 1), (2, 1), (2, 1)), ((4, 1), (2, 1), (1, 1))), closure_odds=0.5),
}
TIERS: dict[str, Callable[[str, Random], ShipmentTask]] = {
    **{name: partial(_draw_task, tier) for name, tier in BASIC_TIERS.items()},
    "kolkata": kolkata.draw_task,
    "vizag": vizag.draw_task,
    "mundra": mundra.draw_task,
}


def is_worth_playing(task: ShipmentTask) -> bool:
    best = score_range(task)
    return best.reference_raw - COMMUNICATION_WEIGHT - best.idle_raw >= _MIN_GAIN


def generate_task(tier: str, task_id: str, random: Random) -> ShipmentTask:
    while True:
        task = TIERS[tier](task_id, random)
        if is_worth_playing(task):
            return task
