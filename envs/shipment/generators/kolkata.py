"""Monsoon floods round Kolkata port: routes close and reopen, and the fastest open one is seldom safe."""

from random import Random

from dispatchlab.envs.shipment.generators.draws import (
    CARRIERS,
    CLOSED,
    draw_shipment,
    draw_start,
    flowing,
    in_id_order,
    shuffled_ids,
)
from dispatchlab.envs.shipment.task import Disruption, Route, ShipmentTask, Traffic

# Rough hours by lorry on the main road.
_LANES = {
    "Kolkata-Bhubaneswar": 8.5,
    "Kolkata-Dhanbad": 6.0,
    "Kolkata-Jamshedpur": 6.5,
    "Kolkata-Malda": 8.0,
    "Kolkata-Patna": 12.0,
    "Kolkata-Ranchi": 9.0,
    "Kolkata-Siliguri": 13.0,
}
_TURNS = 6
_FORECAST = 3


def draw_task(task_id: str, random: Random) -> ShipmentTask:
    counts = random.choice(((3, 3), (4, 2)))
    lanes = {lane: _draw_lane(random) for lane in random.sample(list(_LANES), len(counts))}
    route_ids = shuffled_ids("R{}", sum(map(len, lanes.values())), random)
    shipment_ids = shuffled_ids("SHIP-{:03}", sum(counts), random)
    carriers = random.sample(CARRIERS, 3)
    routes, shipments, flooded = [], [], []
    for (lane, ways), count in zip(lanes.items(), counts, strict=True):
        hours = _LANES[lane] + random.choice((0, 0.5, 1))
        booked, *others = (
            Route(id=next(route_ids), lane=lane, hours=hours + detour, traffic=tuple(traffic))
            for detour, traffic in ways
        )
        routes += [booked, *others]
        flooded.append(booked.id)
        for _ in range(count):
            shipment = draw_shipment(next(shipment_ids), booked.id, random.choice(carriers), True, random)
            # So late that each hour of a detour or of waiting counts.
            late = {"delay_h": random.randint(10, 14) / 2, "sla_buffer_h": random.randint(-8, -4) / 2}
            shipments.append(shipment.model_copy(update=late))
    return ShipmentTask(
        id=task_id,
        start=draw_start(random),
        turns=_TURNS,
        turn_minutes=60,
        carriers=tuple(carriers),
        routes=tuple(random.sample(routes, len(routes))),
        shipments=in_id_order(shipments),
        disruptions=(Disruption(cause="flooding", routes=tuple(flooded)),),
        forecast_turns=_FORECAST,
    )


def _draw_lane(random: Random) -> list[tuple[float, list[Traffic]]]:
    """Each route's detour and traffic, the booked one first. No flood comes without warning."""

    def short() -> float:
        return random.choice((0, 0.5, 1))

    def open_road() -> Traffic:
        return flowing(random.randint(1, 2), random)

    high_road = random.choice((2, 2.5, 3)), [flowing(1, random)]
    sinking = short(), [open_road()] * random.randint(1, _FORECAST) + [CLOSED]
    draining = short(), [CLOSED] * random.randint(1, _FORECAST - 1) + [open_road()]
    causeway, floods = open_road(), random.randint(1, _FORECAST - 1)
    tidal = short(), [causeway] * floods + [CLOSED] * random.randint(1, _FORECAST - floods) + [causeway]
    # Now and then a short route stays open, so that length alone gives no flood away.
    lucky = short(), [flowing(1, random)]
    late = short(), [CLOSED] * random.randint(_FORECAST, _TURNS - 1) + [open_road()]
    return [(0, [CLOSED]), high_road, sinking, draining, tidal, random.choice((lucky, late, late))]
