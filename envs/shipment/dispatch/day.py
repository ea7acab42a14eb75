"""A company's crisis as it stands, and the episodes that it is cut into."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, zip_longest

from dispatchlab.envs.shipment.rules.roads import roads_by_turn
from dispatchlab.envs.shipment.task import (
    MAX_CARRIERS,
    MAX_DISRUPTIONS,
    MAX_ROUTES,
    MAX_SHIPMENTS,
    Disruption,
    Route,
    Shipment,
    ShipmentTask,
)
from dispatchlab.files import validate


@dataclass(frozen=True)
class Day:
    """All the shipments and routes of a company's tables, at one moment."""

    now: datetime
    task: ShipmentTask
    """Of one turn, since the tables tell nothing of later traffic. It may be larger than an episode."""
    notes: tuple[str, ...] = ()

    @property
    def late(self) -> list[Shipment]:
        """The most important first."""
        return by_importance(each for each in self.task.shipments if each.sla_buffer_h < 0)

    def moment(self, minute: int) -> datetime:
        """The date and time of one of the simulator's minutes."""
        return self.now + timedelta(minutes=minute - self.task.start_minute)

    def routes_for(self, shipments: Iterable[Shipment]) -> list[Route]:
        """Those of the shipments' lanes."""
        lanes = {self._lane_of[each.route] for each in shipments}
        return [route for route in self.task.routes if route.lane in lanes]

    def part(self, shipments: Sequence[Shipment]) -> ShipmentTask:
        """The crisis of these shipments alone, with a spare carrier in case theirs have stopped."""
        stopped = {each.carrier for each in self.task.disruptions if each.carrier}
        spare = [carrier for carrier in self.task.carriers if carrier not in stopped][:1]
        carriers = tuple(dict.fromkeys([*spare, *(each.carrier for each in shipments)]))
        booked, ids = {each.route for each in shipments}, {each.id for each in shipments}
        disruptions = (
            Disruption(
                cause=each.cause,
                routes=tuple(key for key in each.routes if key in booked),
                carrier=each.carrier if each.carrier in carriers else None,
                shipments=tuple(key for key in each.shipments if key in ids),
            )
            for each in self.task.disruptions
        )
        return self.task.model_copy(
            update={
                "carriers": carriers,
                "routes": tuple(self.routes_for(shipments)),
                "shipments": tuple(shipments),
                "disruptions": tuple(
                    each for each in disruptions if each.routes or each.carrier or each.shipments
                ),
            }
        )

    def split(self, shipments: Sequence[Shipment], most: int, most_lanes: int) -> list[list[list[Shipment]]]:
        """Rounds of groups. A lane stays whole if it can, and else goes on in the next round.

        So the groups of a round share no route, and can be played side by side.
        """
        lanes: dict[str, list[Shipment]] = {}
        for shipment in shipments:
            lanes.setdefault(self._lane_of[shipment.route], []).append(shipment)
        pieces = (
            [lane[start : start + most] for start in range(0, len(lane), most)] for lane in lanes.values()
        )
        return [self._pack(filter(None, each), most, most_lanes) for each in zip_longest(*pieces)]

    def tasks(self, name: str) -> list[ShipmentTask]:
        """The day as valid tasks: one if it fits, and else split by lane. No place is in two of them."""
        if _fits(self.task):
            return [validate(ShipmentTask, self.task.model_dump() | {"id": name}, name)]
        rounds = self.split(by_importance(self.task.shipments), MAX_SHIPMENTS, MAX_SHIPMENTS)
        groups = list(chain.from_iterable(rounds))
        room = {route.id: route.traffic[0].room for route in self.task.routes}
        tasks: list[ShipmentTask] = []
        for number, group in enumerate(groups, start=1):
            places = self._places_for(group, room, chain.from_iterable(groups[number:]))
            room |= {key: room[key] - taken for key, taken in places.items()}
            fields = with_room(self.part(group), places).model_dump() | {"id": f"{name}-{number}"}
            tasks.append(validate(ShipmentTask, fields, name))
        return tasks

    @cached_property
    def _lane_of(self) -> dict[str, str]:
        return {route.id: route.lane for route in self.task.routes}

    def _pack(self, pieces: Iterable[list[Shipment]], most: int, most_lanes: int) -> list[list[Shipment]]:
        groups: list[list[Shipment]] = []
        for piece in pieces:
            joined = [*groups[-1], *piece] if groups else []
            lanes = {self._lane_of[each.route] for each in joined}
            if joined and len(joined) <= most and len(lanes) <= most_lanes and _fits(self.part(joined)):
                groups[-1] = joined
            else:
                groups.append(piece)
        return groups

    def _places_for(
        self, group: Sequence[Shipment], room: Mapping[str, int], later: Iterable[Shipment]
    ) -> dict[str, int]:
        """All the room of its lanes. Of a lane that it shares, the fastest place for each late shipment."""
        shared = {self._lane_of[each.route] for each in later}
        needed = Counter(self._lane_of[each.route] for each in group if each.sla_buffer_h < 0)
        roads, places = roads_by_turn(self.part(group))[0], {}
        for road in sorted(roads.values(), key=lambda road: road.minutes):
            places[road.id] = room[road.id]
            if road.lane in shared and road.flowing:
                places[road.id] = min(room[road.id], needed[road.lane])
                needed[road.lane] -= places[road.id]
        return places


def by_importance(shipments: Iterable[Shipment]) -> list[Shipment]:
    """The late ones first. Ties go by id, so the order of a table's rows makes no difference."""
    return sorted(shipments, key=lambda each: (each.sla_buffer_h >= 0, -each.importance, each.id))


def with_room(task: ShipmentTask, room: Mapping[str, int]) -> ShipmentTask:
    routes = (
        route.model_copy(update={"traffic": (route.traffic[0].model_copy(update={"room": room[route.id]}),)})
        for route in task.routes
    )
    return task.model_copy(update={"routes": tuple(routes)})


def _fits(task: ShipmentTask) -> bool:
    return (
        len(task.shipments) <= MAX_SHIPMENTS
        and len(task.routes) <= MAX_ROUTES
        and len(task.carriers) <= MAX_CARRIERS
        and len(task.disruptions) <= MAX_DISRUPTIONS
    )
