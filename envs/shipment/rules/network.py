"""The rules: where each shipment is, and when it arrives. All durations are minutes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.shipment.rules.roads import Road, roads_by_turn
from dispatchlab.envs.shipment.task import Shipment, ShipmentTask

QUEUE = 4 * HOUR
"""The wait on a heavy, closed or full route."""
STOPPED_CARRIER = 3 * HOUR
HANDOVER = 30
OVERTAKE = 30
"""What a queued shipment gains for each one it is put ahead of, and loses for each put ahead of it."""
MAX_PRIORITY = 3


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
    set_off: bool = False
    """It was moving as a turn ended, in a network that is one-way."""
    own_delay: int = 0
    """The part of a stated ETA that no other route or carrier would save."""

    @property
    def id(self) -> str:
        return self.booking.id

    @property
    def has_stated_eta(self) -> bool:
        return self.booking.eta_h is not None

    @property
    def takes_room(self) -> bool:
        return self.has_place and self.route != self.booking.route


@dataclass(frozen=True)
class Network:
    """The present state. It holds nothing of later turns but the forecast."""

    start: int
    turn: int
    turns_left: int
    turn_minutes: int
    roads: Mapping[str, Road]
    loads: Mapping[str, Load]
    carriers: tuple[str, ...]
    stopped_carriers: frozenset[str]
    priority: frozenset[str] = frozenset()
    forecast: tuple[Mapping[str, Road], ...] = ()
    """The roads in the next turns."""
    one_way: bool = False
    """A shipment that has set off can't be rerouted.

    Otherwise a forecast would be worth nothing, and a shipment could change to a train that has left.
    """

    @property
    def now(self) -> int:
        return self.start + self.turn * self.turn_minutes

    @property
    def turns(self) -> int:
        return self.turn + 1 + self.turns_left

    def lane(self, load: Load) -> list[Road]:
        lane = self.roads[load.route].lane
        return [road for road in self.roads.values() if road.lane == lane]

    def carriers_for(self, load: Load) -> list[str]:
        """The ones worth trying: its own, and a working one if that has stopped."""
        working = [each for each in self.carriers if each not in self.stopped_carriers]
        return [load.carrier, *working[: load.carrier in self.stopped_carriers]]

    def region(self, load: Load) -> str | None:
        return self.roads[load.route].region

    def room(self, road: Road) -> int:
        """Places left. It is below 0 where traffic has grown round shipments that keep theirs."""
        return min(leg.room - self._taken[leg.id] for leg in road.legs)

    def places_needed(self, load: Load, road: Road) -> frozenset[str]:
        """The legs of `road` on which the shipment has no place yet."""
        needed = road.leg_ids - self.roads[load.booking.route].leg_ids
        return needed - self.roads[load.route].leg_ids if load.has_place else needed

    def has_place(self, load: Load, road: Road) -> bool:
        return all(self.room(self.roads[leg]) > 0 for leg in self.places_needed(load, road))

    def usable(self, load: Load, road: Road) -> bool:
        return road.flowing and self.has_place(load, road)

    def is_open(self, road: Road) -> bool:
        """A newcomer would not queue."""
        return road.flowing and self.room(road) > 0

    def queued(self, load: Load) -> bool:
        return not (load.has_place and self.roads[load.route].flowing)

    def held(self, load: Load) -> bool:
        """It is not moving, so each turn that passes is lost to it."""
        return self.queued(load) or load.carrier in self.stopped_carriers

    def held_by_lane(self) -> dict[str, list[Load]]:
        lanes: dict[str, list[Load]] = {}
        for load in filter(self.held, self.loads.values()):
            lanes.setdefault(self.roads[load.route].lane, []).append(load)
        return lanes

    def stranded(self, load: Load) -> bool:
        return not any(self.usable(load, road) for road in self.lane(load))

    def ready(self, load: Load, overtakes: int | None = None) -> int:
        """When it can begin its route."""
        booking = load.booking
        if booking.eta_h is None:
            return self._simulated_ready(load, overtakes)
        # A stated ETA stands until a move gets the shipment going. Nothing says what priority would gain.
        stated = self.start + load.lost + round(booking.eta_h * HOUR) - self.roads[load.route].minutes
        if (load.route, load.carrier) == (booking.route, booking.carrier):
            return stated
        simulated = self._simulated_ready(load, overtakes=0) + load.own_delay
        return max(stated, simulated) if self.held(load) else simulated

    def eta(self, load: Load, overtakes: int | None = None) -> int:
        return self.roads[load.route].arrival(self.ready(load, overtakes))

    def delay(self, load: Load) -> int:
        return max(0, self.eta(load) - load.promised)

    def buffer(self, load: Load) -> int:
        return load.deadline - self.eta(load)

    def reroute(self, load: Load, road: Road, carrier: str) -> "Network":
        moved = replace(load, route=road.id, carrier=carrier, has_place=self.has_place(load, road))
        return self._with(moved)._fill_free_places()

    def prioritise(self, ids: frozenset[str]) -> "Network":
        """Each region has its own list. Those that `ids` doesn't touch keep theirs, unless it is empty."""
        regions = {self.region(self.loads[key]) for key in ids}
        kept = {key for key in self.priority if ids and self.region(self.loads[key]) not in regions}
        return replace(self, priority=ids | kept)

    def escalate(self, load: Load) -> "Network":
        return self._with(replace(load, escalated=True))

    def next_turn(self, roads: Mapping[str, Road], forecast: Sequence[Mapping[str, Road]] = ()) -> "Network":
        later = replace(
            self,
            turn=self.turn + 1,
            turns_left=self.turns_left - 1,
            roads=roads,
            forecast=tuple(forecast),
            loads={load.id: self._a_turn_later(load) for load in self.loads.values()},
        )
        return later._fill_free_places()

    @cached_property
    def outlook(self) -> tuple["Network", ...]:
        """The later turns, if nothing is done and traffic stays as the forecast leaves it."""
        if not self.turns_left:
            return ()
        later = self.next_turn(self.forecast[0] if self.forecast else self.roads, self.forecast[1:])
        return (later, *later.outlook)

    @property
    def foreseen_end(self) -> "Network":
        return self.outlook[-1] if self.turns_left else self

    @cached_property
    def etas(self) -> Mapping[str, int]:
        return {key: self.eta(load) for key, load in self.loads.items()}

    def within(self, region: str) -> "Network":
        roads = {key: road for key, road in self.roads.items() if road.region == region}
        loads = {key: load for key, load in self.loads.items() if load.route in roads}
        return replace(self, roads=roads, loads=loads, priority=self.priority.intersection(loads))

    @cached_property
    def _taken(self) -> Counter[str]:
        return Counter(
            leg
            for load in self.loads.values()
            if load.takes_room
            for leg in self.roads[load.route].leg_ids - self.roads[load.booking.route].leg_ids
        )

    @cached_property
    def _by_region(self) -> dict[str | None, set[str]]:
        regions: dict[str | None, set[str]] = {}
        for key, load in self.loads.items():
            regions.setdefault(self.region(load), set()).add(key)
        return regions

    def _simulated_ready(self, load: Load, overtakes: int | None) -> int:
        minutes = self.start + load.lost
        if self.queued(load):
            passed = self._overtakes_in_region(load) if overtakes is None else overtakes
            minutes += max(OVERTAKE, QUEUE - OVERTAKE * passed)
        if load.carrier in self.stopped_carriers:
            minutes += STOPPED_CARRIER
        return minutes + (HANDOVER if load.carrier != load.booking.carrier else 0)

    def _overtakes_in_region(self, load: Load) -> int:
        if not self.priority:
            return 0
        peers = self._by_region[self.region(load)]
        return places_gained(load.id in self.priority, len(self.priority & peers), len(peers))

    def _a_turn_later(self, load: Load) -> Load:
        if self.held(load):
            return replace(load, lost=load.lost + self.turn_minutes)
        return replace(load, set_off=True) if self.one_way and not load.set_off else load

    def _with(self, load: Load) -> "Network":
        return replace(self, loads={**self.loads, load.id: load})

    def _fill_free_places(self) -> "Network":
        network = self
        for load in self.loads.values():
            if not load.has_place and network.has_place(load, self.roads[load.route]):
                network = network._with(replace(load, has_place=True))
        return network


def places_gained(favoured: bool, favoured_count: int, shipments: int) -> int:
    """How many shipments one passes in the queue. Over all shipments this sums to 0."""
    return shipments - favoured_count if favoured else -favoured_count


def opening_network(task: ShipmentTask, traffic: Sequence[Mapping[str, Road]] = ()) -> Network:
    """`traffic` is the task's `roads_by_turn`, if the caller has them already."""
    roads, *later = traffic or roads_by_turn(task)
    network = Network(
        start=task.start_minute,
        turn=0,
        turns_left=task.turns - 1,
        turn_minutes=task.turn_minutes,
        roads=roads,
        loads={},
        carriers=task.carriers,
        stopped_carriers=frozenset(each.carrier for each in task.disruptions if each.carrier),
        forecast=tuple(later[: task.forecast_turns]),
        one_way=task.has_legs or task.forecast_turns > 0,
    )
    loads = {}
    with_own_cause = {key for each in task.disruptions for key in each.shipments}
    for shipment in task.shipments:
        # A task states the delay and the buffer at the start; the fixed times follow from the first ETA.
        load = Load(shipment, promised=0, deadline=0, route=shipment.route, carrier=shipment.carrier)
        eta = network.eta(load)
        if load.has_stated_eta and (shipment.id in with_own_cause or not network.held(load)):
            load = replace(load, own_delay=max(0, eta - network.start - roads[load.route].minutes))
        promised, deadline = eta - round(shipment.delay_h * HOUR), eta + round(shipment.sla_buffer_h * HOUR)
        loads[shipment.id] = replace(load, promised=promised, deadline=deadline)
    return replace(network, loads=loads)
