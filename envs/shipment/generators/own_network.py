"""Crises on a company's own lanes, routes, carriers and cargo, to train on."""

from collections.abc import Sequence
from math import ceil
from random import Random

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.shipment import ShipmentEnvironment
from dispatchlab.envs.shipment.generators.draws import (
    draw_shipment,
    draw_start,
    draw_traffic,
    in_id_order,
    shuffled_ids,
)
from dispatchlab.envs.shipment.generators.tiers import (
    BASIC_TIERS,
    CARRIER_CAUSES,
    ROUTE_CAUSES,
    Tier,
    is_worth_playing,
)
from dispatchlab.envs.shipment.task import Disruption, Route, ShipmentTask
from dispatchlab.errors import InputError

_SHORTEST_HOURS = 0.25
"""No shipment may arrive during play."""
_TURN_MINUTES = 30
_MOST_DRAWS = 300


class OwnNetwork(ShipmentEnvironment):
    """The tiers easy, medium and hard, drawn on the network of one task, which may be of any size."""

    tiers = tuple(BASIC_TIERS)

    def __init__(self, network: ShipmentTask) -> None:
        self._network = network
        lanes: dict[str, list[Route]] = {}
        for route in network.routes:
            if route.hours >= _SHORTEST_HOURS:
                lanes.setdefault(route.lane, []).append(route)
        self._lanes = [routes for routes in lanes.values() if len(routes) > 1]
        if not self._lanes:
            raise InputError(
                "no lane has two routes of 15 minutes or more, so no crisis would offer a choice"
            )
        own_causes = (each.cause for each in network.disruptions if each.routes)
        self._causes = tuple(dict.fromkeys((*ROUTE_CAUSES, *own_causes)))

    @property
    def unused_lanes(self) -> list[str]:
        """Those that offer no choice of route."""
        used = {routes[0].lane for routes in self._lanes}
        return list(dict.fromkeys(route.lane for route in self._network.routes if route.lane not in used))

    def generate(self, tier: str, task_id: str, random: Random) -> ShipmentTask:
        for _ in range(_MOST_DRAWS):
            task = self._draw(BASIC_TIERS[tier], f"own-{task_id}", random)
            if is_worth_playing(task):
                return task
        raise InputError(
            f"in {_MOST_DRAWS} {tier} crises on these routes, no detour gained enough to learn from"
        )

    def _draw(self, tier: Tier, task_id: str, random: Random) -> ShipmentTask:
        layout = _on_lanes(random.choice(tier.layouts), len(self._lanes))
        ids = shuffled_ids("SHIP-{:03}", sum(count for count, _ in layout), random)
        causes = iter(random.sample(self._causes, len(self._causes)))
        carriers = random.sample(self._network.carriers, min(3, len(self._network.carriers)))
        routes, shipments, disruptions = [], [], []
        for lane, (count, troubles) in zip(random.sample(self._lanes, len(layout)), layout, strict=True):
            # The booked route's traffic comes first and the open one's second, so a lane of two has both.
            timelines = draw_traffic(
                count,
                bool(troubles),
                random,
                turns=tier.turns,
                scarce=tier.scarce,
                closure_odds=tier.closure_odds,
            )
            booked, *others = (
                route.model_copy(update={"traffic": tuple(timeline)})
                for route, timeline in zip(random.sample(lane, len(lane)), timelines, strict=False)
            )
            routes += [booked, *others]
            disruptions += [Disruption(cause=next(causes), routes=(booked.id,)) for _ in range(troubles)]
            for _ in range(count):
                drawn = draw_shipment(next(ids), booked.id, random.choice(carriers), bool(troubles), random)
                goods = random.choice(self._network.shipments).model_dump(
                    include={"cargo", "value", "perishable"}
                )
                shipments.append(drawn.model_copy(update=goods))
        if tier.scarce and len(carriers) > 1:
            stopped = random.choice([each.carrier for each in shipments if each.delay_h])
            disruptions.append(Disruption(cause=random.choice(CARRIER_CAUSES), carrier=stopped))
        shortest = min(route.hours for route in routes) * HOUR
        return ShipmentTask(
            id=task_id,
            start=draw_start(random),
            turns=tier.turns,
            turn_minutes=min(_TURN_MINUTES, ceil(shortest / (tier.turns - 1)) - 1),
            carriers=tuple(carriers),
            routes=tuple(random.sample(routes, len(routes))),
            shipments=in_id_order(shipments),
            disruptions=tuple(disruptions),
        )


def _on_lanes(layout: Sequence[tuple[int, int]], lanes: int) -> list[tuple[int, int]]:
    """With too few lanes for a layout, the first takes the shipments of those that are missing."""
    (count, troubles), *others = layout[:lanes]
    return [(count + sum(more for more, _ in layout[lanes:]), troubles), *others]
