"""Plans in the making: what each van drops where, by index."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.schedule import Timing, clock
from dispatchlab.envs.pack_route.solvers.tours import Packing, to_plan, tour_cost
from dispatchlab.envs.pack_route.task import Instance, Load, Plan, kilos, litres


class Drop(NamedTuple):
    """Parcels for one stop that travel together."""

    node: int
    parcels: tuple[int, ...]
    load: Load


Draft = Sequence[Sequence[Drop]]
"""Each van's drops, in the fleet's order. It breaks no rule, and serves each stop whole or not at all."""


class Day:
    """An instance, laid out for the solvers."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.timing, self.vehicles = instance, Timing(instance), instance.vehicles()
        self.loads = [parcel.load for parcel in instance.parcels]
        by_node: dict[int, list[int]] = {node: [] for node in range(1, len(instance.travel_s))}
        for parcel, node in enumerate(instance.parcel_nodes()):
            by_node[node].append(parcel)
        self.stops = {
            node: self.drop(node, sorted(parcels, key=self.loads.__getitem__, reverse=True))
            for node, parcels in by_node.items()
        }
        """All of each node's parcels, the largest first."""

    def drop(self, node: int, parcels: Iterable[int]) -> Drop:
        listed = tuple(parcels)
        return Drop(node, listed, Load.of(self.loads[parcel] for parcel in listed))

    def divide(self, drop: Drop, room: Load) -> tuple[Drop, Drop]:
        """What fits in the room, taken in order, and the rest."""
        taken, rest = [], []
        for parcel in drop.parcels:
            if room.holds(self.loads[parcel]):
                taken.append(parcel)
                room = room.less(self.loads[parcel])
            else:
                rest.append(parcel)
        return self.drop(drop.node, taken), self.drop(drop.node, rest)

    def skipped(self, draft: Draft) -> list[int]:
        served = {drop.node for drops in draft for drop in drops}
        return [node for node in self.stops if node not in served]

    def rank(self, draft: Draft) -> tuple[int, int]:
        """The lower, the better."""
        cost = sum(tour_cost(self.instance, [drop.node for drop in drops]) for drops in draft)
        return len(self.skipped(draft)), cost

    def from_packing(self, packing: Packing) -> Draft:
        """Each van takes its stops in the order of the list, which only a plain day is sure to allow."""
        cargo: dict[int, dict[int, list[int]]] = {van: {} for van in sorted(set(packing))}
        for node, stop in self.stops.items():
            for parcel in sorted(stop.parcels):
                cargo[packing[parcel]].setdefault(node, []).append(parcel)
        return [[self.drop(node, parcels) for node, parcels in each.items()] for each in cargo.values()]

    def draft(self, plan: Plan) -> Draft:
        """Of a plan that can be driven."""
        numbers = {parcel.id: number for number, parcel in enumerate(self.instance.parcels)}
        draft: list[list[Drop]] = [[] for _ in self.vehicles]
        for place, trip in enumerate(inspect(self.instance, plan).trips):
            van = self.vehicles.index(trip.vehicle) if self.instance.fleet else place
            for call, parcels in zip(trip.schedule.calls, trip.drops.values(), strict=True):
                draft[van].append(self.drop(call.node, (numbers[parcel.id] for parcel in parcels)))
        return draft

    def plan(self, draft: Draft) -> Plan:
        packing = [0] * len(self.loads)
        for van, drops in enumerate(draft):
            for drop in drops:
                for parcel in drop.parcels:
                    packing[parcel] = van
        return to_plan(self.instance, packing, [[drop.node for drop in drops] for drops in draft])

    def obstacle(self, node: int) -> str | None:
        """Why no van can serve this stop, even if it drives straight there and has nothing else to do."""
        for parcel in self.stops[node].parcels:
            load, name = self.loads[parcel], self.instance.parcels[parcel].id
            able = {vehicle.shift: vehicle for vehicle in self.vehicles if vehicle.room.holds(load)}
            if not able:
                amounts = [f"{litres(load.dl)} l" if load.dl else "", f"{kilos(load.g)} kg" if load.g else ""]
                return f"no van can carry {name} ({', '.join(filter(None, amounts))})"
            trips = [self.timing.schedule(vehicle, [node]) for vehicle in able.values()]
            if all(trip.calls[0].late_s for trip in trips):
                soonest, closes = min(trip.calls[0].arrival_s for trip in trips), self.timing.windows[node][1]
                return (
                    f"its window closes at {clock(closes)}, and no van that can carry it "
                    f"gets there before {clock(soonest)}"
                )
            if not any(trip.on_time for trip in trips):
                return "no van that can carry it can serve it in its window and be back within its shift"
        return None
