"""The rules: where each shipment is, and when it arrives. All durations are minutes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.shipment.task import Congestion, Shipment, ShipmentTask

QUEUE = 4 * HOUR
"""The wait on a heavy, closed or full route."""
SLOWDOWN = {
    Congestion.CLEAR: 0,
    Congestion.LIGHT: 15,
    Congestion.MODERATE: 90,
    Congestion.HEAVY: 0,
    Congestion.CLOSED: 2 * HOUR,
}
"""Time on top of the drive and the queue, which priority can't shorten."""
STOPPED_CARRIER = 3 * HOUR
HANDOVER = 30
OVERTAKE = 30
"""What a queued shipment gains for each one it is put ahead of, and loses for each put ahead of it."""
MAX_PRIORITY = 3


@dataclass(frozen=True)
class Road:
    """A route as it is this turn."""

    id: str
    lane: str
    drive: int
    congestion: Congestion
    room: int

    @property
    def flowing(self) -> bool:
        return self.congestion not in (Congestion.HEAVY, Congestion.CLOSED)

    @property
    def minutes(self) -> int:
        return self.drive + SLOWDOWN[self.congestion]


@dataclass(frozen=True)
class Load:
    """A shipment as it is now."""

    booking: Shipment
    promised: int
    deadline: int
    route: str
    carrier: str
    has_place: bool = True
    """False while it waits for room on a route that was full."""
    lost: int = 0
    escalated: bool = False

    @property
    def id(self) -> str:
        return self.booking.id

    @property
    def takes_room(self) -> bool:
        return self.has_place and self.route != self.booking.route


@dataclass(frozen=True)
class Network:
    """The present state. It holds nothing of later turns, so a policy may see all of it."""

    start: int
    turn: int
    turns_left: int
    turn_minutes: int
    roads: Mapping[str, Road]
    loads: Mapping[str, Load]
    carriers: tuple[str, ...]
    stopped_carriers: frozenset[str]
    priority: frozenset[str] = frozenset()

    @property
    def now(self) -> int:
        return self.start + self.turn * self.turn_minutes

    def lane(self, load: Load) -> list[Road]:
        lane = self.roads[load.route].lane
        return [road for road in self.roads.values() if road.lane == lane]

    def room(self, road: Road) -> int:
        """Places left. It is below 0 where traffic has grown round shipments that keep theirs."""
        return road.room - sum(load.takes_room and load.route == road.id for load in self.loads.values())

    def has_place(self, load: Load, road: Road) -> bool:
        keeps_place = road.id == load.booking.route or (road.id == load.route and load.has_place)
        return keeps_place or self.room(road) > 0

    def usable(self, load: Load, road: Road) -> bool:
        return road.flowing and self.has_place(load, road)

    def queued(self, load: Load) -> bool:
        return not (load.has_place and self.roads[load.route].flowing)

    def held(self, load: Load) -> bool:
        """It is not moving, so each turn that passes is lost to it."""
        return self.queued(load) or load.carrier in self.stopped_carriers

    def stranded(self, load: Load) -> bool:
        return not any(self.usable(load, road) for road in self.lane(load))

    def overtakes(self, favoured: bool, favoured_count: int) -> int:
        """How many shipments one passes in the queue. Over all shipments this sums to 0."""
        return len(self.loads) - favoured_count if favoured else -favoured_count

    def eta(self, load: Load, overtakes: int | None = None) -> int:
        if overtakes is None:
            overtakes = self.overtakes(load.id in self.priority, len(self.priority))
        minutes = self.start + load.lost + self.roads[load.route].minutes
        if self.queued(load):
            minutes += max(OVERTAKE, QUEUE - OVERTAKE * overtakes)
        if load.carrier in self.stopped_carriers:
            minutes += STOPPED_CARRIER
        return minutes + (HANDOVER if load.carrier != load.booking.carrier else 0)

    def delay(self, load: Load) -> int:
        return max(0, self.eta(load) - load.promised)

    def buffer(self, load: Load) -> int:
        return load.deadline - self.eta(load)

    def reroute(self, load: Load, road: Road, carrier: str) -> "Network":
        moved = replace(load, route=road.id, carrier=carrier, has_place=self.has_place(load, road))
        return self._with(moved)._fill_free_places()

    def prioritise(self, ids: frozenset[str]) -> "Network":
        return replace(self, priority=ids)

    def escalate(self, load: Load) -> "Network":
        return self._with(replace(load, escalated=True))

    def next_turn(self, roads: Mapping[str, Road]) -> "Network":
        loads = {
            load.id: replace(load, lost=load.lost + self.turn_minutes) if self.held(load) else load
            for load in self.loads.values()
        }
        later = replace(self, turn=self.turn + 1, turns_left=self.turns_left - 1, roads=roads, loads=loads)
        return later._fill_free_places()

    def _with(self, load: Load) -> "Network":
        return replace(self, loads={**self.loads, load.id: load})

    def _fill_free_places(self) -> "Network":
        network = self
        for load in self.loads.values():
            if not load.has_place and network.room(self.roads[load.route]) > 0:
                network = network._with(replace(load, has_place=True))
        return network


def roads_at(task: ShipmentTask, turn: int) -> dict[str, Road]:
    roads = {}
    for route in task.routes:
        traffic = route.traffic[min(turn, len(route.traffic) - 1)]
        roads[route.id] = Road(
            route.id, route.lane, round(route.hours * HOUR), traffic.congestion, traffic.room
        )
    return roads


def opening_network(task: ShipmentTask) -> Network:
    stopped = frozenset(disruption.carrier for disruption in task.disruptions if disruption.carrier)
    roads = roads_at(task, 0)
    network = Network(
        task.start_minute, 0, task.turns - 1, task.turn_minutes, roads, {}, task.carriers, stopped
    )
    loads = {}
    for shipment in task.shipments:
        # A task states the delay and the buffer at the start; the fixed times follow from the first ETA.
        load = Load(shipment, promised=0, deadline=0, route=shipment.route, carrier=shipment.carrier)
        eta = network.eta(load)
        promised, deadline = eta - round(shipment.delay_h * HOUR), eta + round(shipment.sla_buffer_h * HOUR)
        loads[shipment.id] = replace(load, promised=promised, deadline=deadline)
    return replace(network, loads=loads)
