"""A plan as a person reads it: its trips, and what it leaves undone and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatchlab.envs.pack_route.news import Wave, by_courier, total_cost
from dispatchlab.envs.pack_route.rules import Trip, inspect, unchecked_warning
from dispatchlab.envs.pack_route.schedule import clock
from dispatchlab.envs.pack_route.solvers.construction import Run, insert
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.task import DEPOT, Load, PackRouteTask, kilos, litres


@dataclass(frozen=True)
class Itinerary:
    task: PackRouteTask
    trips: tuple[Trip, ...]
    errors: tuple[str, ...]
    """The rules that it breaks."""
    unserved: dict[str, str]
    """The cause, by stop."""
    cost_s: int

    @classmethod
    def of(cls, task: PackRouteTask, waves: Sequence[Wave]) -> "Itinerary":
        trips: list[Trip] = []
        errors: list[str] = [] if waves else ["no plan"]
        unserved: dict[str, str] = {}
        for wave in waves:
            found = inspect(*wave)
            trips += found.trips
            if found.drivable and not wave.instance.plain:
                unserved |= _causes(wave)
            else:
                errors += found.errors
        if not errors:
            lost = by_courier(task.instance, [wave.instance for wave in waves])
            unserved |= dict.fromkeys(lost, "no van can serve it after the news")
        return cls(task, tuple(trips), tuple(errors), unserved, total_cost(task.instance, waves))

    @property
    def headline(self) -> str:
        if self.errors:
            return f"invalid: {self.errors[0]}"
        cost = self.task.in_own_unit(self.cost_s) + ("" if self.task.benchmark else " s")
        if self.task.benchmark and (key := self.task.reference):
            gap = self.cost_s / (key.optimum_s or 1) - 1
            cost += f", {gap:+.2%} against the best known {self.task.in_own_unit(key.optimum_s)}"
        if self.unserved:
            cost += f"; {len(self.unserved)} of {len(self.task.instance.stops)} stops are NOT SERVED"
        return cost

    def lines(self) -> list[str]:
        lines = [f"{self.task.id}: {self.headline}", *(f"  {self._trip(trip)}" for trip in self.trips)]
        if warning := unchecked_warning(self.task.instance):
            lines.append(f"  {warning}")
        return lines + [f"  not served: {self.label(stop)}: {why}" for stop, why in self.unserved.items()]

    def label(self, stop: str) -> str:
        """With its orders, unless it is named after them."""
        ids = [parcel.id for parcel in self.task.instance.parcels if parcel.stop == stop]
        return stop if ids[0].startswith(stop) else f"{stop} ({', '.join(ids)})"

    def _trip(self, trip: Trip) -> str:
        task, vehicle, schedule = self.task, trip.vehicle, trip.schedule
        depot = str((task.meta or {}).get("depot") or DEPOT)
        tour = " > ".join((depot, *trip.drops, depot))
        if task.benchmark:
            load = f"load {trip.load.dl} of {vehicle.capacity_dl}"
            return f"van {trip.name}: {load}, {task.in_own_unit(schedule.driving_s)}: {tour}"
        parts = [f"{litres(trip.load.dl)} of {litres(vehicle.capacity_dl)} l"] if vehicle.capacity_dl else []
        if vehicle.capacity_g:
            parts.append(f"{kilos(trip.load.g)} of {kilos(vehicle.capacity_g)} kg")
        if task.instance.timed:
            parts.append(f"{clock(schedule.leaves_s)} to {clock(schedule.back_s)}")
        all_parcels = task.instance.parcels_by_stop()
        shared = [each.id for stop, own in trip.drops.items() if own != all_parcels[stop] for each in own]
        listed = f" (at shared stops: {', '.join(shared)})" if shared else ""
        return f"van {trip.name}: {', '.join([*parts, f'{schedule.driving_s} s'])}: {tour}{listed}"


def _causes(wave: Wave) -> dict[str, str]:
    day, causes = Day(wave.instance), {}
    draft = day.draft(wave.plan)
    runs = [Run.from_depot(day, *each) for each in zip(day.vehicles, draft, strict=True)]
    for node in day.skipped(draft):
        stop = day.stops[node]
        if insert(runs, stop):
            cause = "the plan leaves it out, though it would fit"
        elif any(run.room.holds(stop.load) for run in runs):
            cause = "the vans that have room left for it have no time for it"
        elif Load.of(run.room for run in runs).holds(stop.load):
            cause = "no one van has room left for it"
        else:
            cause = "the vans have too little room left for it"
        causes[wave.instance.stops[node - 1]] = day.obstacle(node) or cause
    return causes
