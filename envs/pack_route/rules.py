"""Whether a plan is valid, what it costs, and its published grade."""

import re
from collections import Counter
from dataclasses import dataclass
from math import exp

from dispatchlab.envs.pack_route.schedule import Schedule, Timing
from dispatchlab.envs.pack_route.task import Instance, Load, Parcel, Plan, Vehicle, kilos, litres


@dataclass(frozen=True)
class Trip:
    """What an entry of a plan comes to."""

    name: str
    vehicle: Vehicle
    in_fleet: bool
    """If not, `vehicle` only stands in for a van."""
    schedule: Schedule
    drops: dict[str, list[Parcel]]
    """By stop, in the order of the schedule's calls."""
    load: Load


@dataclass(frozen=True)
class Inspection:
    errors: tuple[str, ...]
    riders: dict[str, int]
    """The entry of each parcel that has one."""
    trips: tuple[Trip, ...]
    skipped: tuple[str, ...]
    """The stops that are on no route. Each is among the errors."""
    clean_share: float
    """On a plain day, the share by count of the parcels that ride in a van within capacity."""
    misplaced_share: float
    """On a plain day, overflow plus unserved volume. The load of a van that the fleet lacks is unserved."""

    @property
    def valid(self) -> bool:
        return not self.errors

    @property
    def drivable(self) -> bool:
        """It breaks no rule, but that it may skip stops."""
        return len(self.errors) == len(self.skipped)

    @property
    def loads_dl(self) -> tuple[int, ...]:
        return tuple(trip.load.dl for trip in self.trips)

    @property
    def cost_s(self) -> int:
        return sum(trip.schedule.driving_s for trip in self.trips)

    @property
    def rank(self) -> tuple[bool, int, int]:
        """The lower, the better: a plan must be drivable, then serve the most stops, then be short."""
        return not self.drivable, len(self.skipped), self.cost_s


def inspect(instance: Instance, plan: Plan) -> Inspection:
    errors = (
        [f"{len(plan)} vans are used, but there are {instance.vans}"] if len(plan) > instance.vans else []
    )
    fleet, timing = instance.vehicles(), Timing(instance)
    vehicles = (
        _vehicles(fleet, plan, errors) if instance.fleet else [*fleet, *[None] * len(plan)][: len(plan)]
    )
    names = [each.id if each and instance.fleet else str(number) for number, each in enumerate(vehicles, 1)]
    nodes = {stop: node for node, stop in enumerate(instance.stops, start=1)}
    routes = [_known_stops(van.route, name, nodes, errors) for name, van in zip(names, plan, strict=True)]
    riders = _assign(instance, plan, names, routes, errors)
    cargo: list[dict[str, list[Parcel]]] = [{stop: [] for stop in route} for route in routes]
    for parcel in instance.parcels:
        if parcel.id in riders:
            cargo[riders[parcel.id]][parcel.stop].append(parcel)
    trips = []
    for name, vehicle, drops in zip(names, vehicles, cargo, strict=True):
        schedule = timing.schedule(vehicle or fleet[0], [nodes[stop] for stop in drops])
        load = Load.of(parcel.load for parcels in drops.values() for parcel in parcels)
        trips.append(Trip(name, vehicle or fleet[0], vehicle is not None, schedule, drops, load))
        errors += _breaches(trips[-1])
    visited = {stop for route in routes for stop in route}
    skipped = tuple(stop for stop in instance.stops if stop not in visited)
    if instance.plain:
        capacity, volume = instance.capacity_dl, instance.volume_dl
        clean = sum(trips[van].load.dl <= capacity for van in riders.values()) / len(instance.parcels)
        misplaced = (volume - sum(min(trip.load.dl, capacity) for trip in trips[: instance.vans])) / (
            volume or 1
        )
    else:
        clean = sum(map(_parcels_delivered, trips)) / len(instance.parcels)
        misplaced = 1 - clean
    return Inspection(tuple(errors), riders, tuple(trips), skipped, clean, misplaced)


def _vehicles(fleet: tuple[Vehicle, ...], plan: Plan, errors: list[str]) -> list[Vehicle | None]:
    known, used = {vehicle.id: vehicle for vehicle in fleet}, set()
    vehicles: list[Vehicle | None] = []
    for place, van in enumerate(plan):
        name = fleet[place].id if van.vehicle_id is None and place < len(fleet) else van.vehicle_id
        if name is not None and name not in known:
            errors.append(f"there is no van {mention(name)}")
        elif name is not None and name in used:
            errors.append(f"van {name} has two routes")
        vehicles.append(None if name is None or name in used else known.get(name))
        used.add(name)
    return vehicles


def _breaches(trip: Trip) -> list[str]:
    van, load, room, schedule = f"van {trip.name}", trip.load, trip.vehicle.room, trip.schedule
    errors = [f"{van} drops nothing at {stop}" for stop, parcels in trip.drops.items() if not parcels]
    if load.dl > room.dl:
        errors.append(f"{van} carries {litres(load.dl)} l, over its {litres(room.dl)} l")
    if load.g > room.g:
        errors.append(f"{van} carries {kilos(load.g)} kg, over its {kilos(room.g)} kg")
    for stop, call in zip(trip.drops, schedule.calls, strict=True):
        if call.late_s:
            errors.append(f"{van} reaches {stop} {call.late_s} s after its window closes")
    if schedule.overtime_s:
        errors.append(f"{van} is back {schedule.overtime_s} s after its shift ends")
    return errors


def _parcels_delivered(trip: Trip) -> float:
    """Those that come in time, less the share by which the van overruns its room or its shift."""
    if not trip.in_fleet:
        return 0
    calls = zip(trip.drops.values(), trip.schedule.calls, strict=True)
    in_time = sum(len(parcels) for parcels, call in calls if not call.late_s)
    begins, ends = trip.vehicle.shift
    needs = [*zip(trip.vehicle.room, trip.load, strict=True), (ends - begins, trip.schedule.back_s - begins)]
    return in_time * min((limit / need for limit, need in needs if need > limit), default=1)


def unchecked_warning(instance: Instance) -> str | None:
    """For whoever gets a plan or a grade of a day that may have rules beyond ours."""
    if not (keys := instance.unknown_keys()):
        return None
    return (
        f"NOT CHECKED: {', '.join(keys)}. Plans and grades keep no rule that such an unknown key may state. "
        "If it states none, move it to `meta`."
    )


def mention(name: str) -> str:
    """A name that a model made up, quoted only if it can't pass for anything else in its next prompt."""
    return repr(name) if re.fullmatch(r"[\w .'-]{0,40}", name) else "(unprintable)"


def _known_stops(route: tuple[str, ...], name: str, nodes: dict[str, int], errors: list[str]) -> list[str]:
    visits = Counter(route)
    errors += [f"van {name} visits the unknown stop {mention(stop)}" for stop in visits if stop not in nodes]
    known = [stop for stop in visits if stop in nodes]
    errors += [f"van {name} repeats {stop}" for stop in known if visits[stop] > 1]
    return known


def _assign(
    instance: Instance, plan: Plan, names: list[str], routes: list[list[str]], errors: list[str]
) -> dict[str, int]:
    """Each parcel's van: the first that rightly lists it, or else the only one that visits its stop."""
    stop_of = {parcel.id: parcel.stop for parcel in instance.parcels}
    riders: dict[str, int] = {}
    visitors: dict[str, list[int]] = {stop: [] for stop in instance.stops}
    for van, (entry, route) in enumerate(zip(plan, routes, strict=True)):
        for stop in route:
            visitors[stop].append(van)
        for parcel in entry.parcels or ():
            if parcel not in stop_of:
                errors.append(f"van {names[van]} lists the unknown parcel {mention(parcel)}")
            elif parcel in riders:
                errors.append(f"{parcel} is listed twice")
            elif stop_of[parcel] not in route:
                errors.append(f"van {names[van]} lists {parcel} but skips its stop {stop_of[parcel]}")
            else:
                riders[parcel] = van
    errors += [f"{stop} is on no route" for stop, vans in visitors.items() if not vans]
    for parcel, stop in stop_of.items():
        if parcel not in riders and len(visitors[stop]) == 1:
            riders[parcel] = visitors[stop][0]
        elif parcel not in riders and visitors[stop]:
            errors.append(f"{parcel} is at the shared stop {stop}, so it must be listed under a van")
    return riders


def grade_cost(cost_s: int, optimum_s: int, floor_s: int) -> float:
    gap = max(0, cost_s - optimum_s) / (max(0, optimum_s - floor_s) + 100)
    return 0.2 + 0.8 * exp(-gap / 0.5)


def _cheapest_round_trip(instance: Instance) -> int:
    return min(instance.travel_s[0][1:]) + min(row[0] for row in instance.travel_s[1:])


def floor_cost(instance: Instance) -> int:
    """The grade's floor. As published, on a plain day, it counts every van, needed or not."""
    return instance.vans * _cheapest_round_trip(instance) if instance.plain else simple_bound(instance)


def fewest_vans(instance: Instance) -> int:
    """Those that the load calls for, if all were as large as the largest."""
    load = Load.of(parcel.load for parcel in instance.parcels)
    largest = map(max, zip(*(vehicle.room for vehicle in instance.vehicles()), strict=True))
    return max(1, *(-(-amount // room) for amount, room in zip(load, largest, strict=True)))


def simple_bound(instance: Instance) -> int:
    """No valid plan costs less than the depot legs of the fewest vans."""
    return fewest_vans(instance) * _cheapest_round_trip(instance)


def feasibility(inspection: Inspection) -> float:
    """1 for a valid plan and at most a half for any other, which closes the published grade's holes."""
    return 1.0 if inspection.valid else 0.5 * (1 - inspection.misplaced_share)
