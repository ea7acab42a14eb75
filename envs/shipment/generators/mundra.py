"""A ship aground at Mundra: freight backs up towards five states, and the status shows one of them a turn."""

from random import Random

from dispatchlab.envs.shipment.generators.draws import (
    CARRIERS,
    draw_routes,
    draw_shipment,
    draw_start,
    draw_traffic,
    in_id_order,
    shuffled_ids,
)
from dispatchlab.envs.shipment.task import Disruption, ShipmentTask

# Rough hours by lorry from Mundra.
_REGIONS = {
    "Gujarat": {"Ahmedabad": 7.0, "Rajkot": 5.5, "Surat": 12.0, "Vadodara": 9.5},
    "Haryana": {"Gurugram": 22.0, "Panipat": 24.0, "Rewari": 21.0},
    "Madhya Pradesh": {"Bhopal": 19.0, "Indore": 15.0, "Ratlam": 13.0},
    "Maharashtra": {"Mumbai": 17.0, "Nashik": 17.0, "Pune": 20.0},
    "Punjab": {"Amritsar": 26.0, "Bathinda": 22.0, "Ludhiana": 25.0},
    "Rajasthan": {"Jaipur": 17.0, "Jodhpur": 12.0, "Udaipur": 11.0},
}
_TURNS = 6
_TROUBLED = (((3, True), (2, True)), ((3, True), (1, False)), ((2, True), (2, True)))
_CALM = ((2, False), (2, False))
"""A region's lanes, as (shipments, disrupted)."""
_CAUSES = ("accident", "accident", "closure", "congestion")


def draw_task(task_id: str, random: Random) -> ShipmentTask:
    layouts = [*random.choices(_TROUBLED, k=4), _CALM]
    lanes = [
        (region, city, count, disrupted)
        for region, layout in zip(random.sample(list(_REGIONS), len(layouts)), layouts, strict=True)
        for city, (count, disrupted) in zip(random.sample(list(_REGIONS[region]), 2), layout, strict=True)
    ]
    timelines = [
        draw_traffic(count, disrupted, random, turns=_TURNS, scarce=True, closure_odds=0.5)
        for _, _, count, disrupted in lanes
    ]
    route_ids = shuffled_ids("R{}", sum(map(len, timelines)), random)
    shipment_ids = shuffled_ids("SHIP-{:03}", sum(count for _, _, count, _ in lanes), random)
    carriers = random.sample(CARRIERS, 3)
    routes, shipments, disruptions = [], [], []
    for (region, city, count, disrupted), traffic in zip(lanes, timelines, strict=True):
        booked, *others = draw_routes(
            f"Mundra-{city}", _REGIONS[region][city], traffic, route_ids, random, region
        )
        routes += [booked, *others]
        if disrupted:
            disruptions.append(Disruption(cause=random.choice(_CAUSES), routes=(booked.id,)))
        for _ in range(count):
            shipments.append(
                draw_shipment(next(shipment_ids), booked.id, random.choice(carriers), disrupted, random)
            )
    return ShipmentTask(
        id=task_id,
        start=draw_start(random),
        turns=_TURNS,
        carriers=tuple(carriers),
        routes=tuple(random.sample(routes, len(routes))),
        shipments=in_id_order(shipments),
        disruptions=tuple(disruptions),
    )
