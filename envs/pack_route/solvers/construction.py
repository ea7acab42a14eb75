"""Quick plans that keep every rule: nearest neighbour, and cheapest insertion. Either may skip stops."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from dispatchlab.envs.pack_route.schedule import Call
from dispatchlab.envs.pack_route.solvers.drafts import Day, Draft, Drop
from dispatchlab.envs.pack_route.task import Load, Vehicle


@dataclass(frozen=True)
class Run:
    """What is left of a van's day: where it is, what it can still take, and the drops that are planned."""

    day: Day = field(repr=False)
    node: int
    departure_s: int
    back_by_s: int
    room: Load
    """That is left beside the `drops`."""
    visited: Set[int] = frozenset()
    drops: tuple[Drop, ...] = ()

    @classmethod
    def from_depot(cls, day: Day, vehicle: Vehicle, drops: Sequence[Drop] = ()) -> "Run":
        room = vehicle.room.less(Load.of(drop.load for drop in drops))
        return cls(day, 0, *vehicle.shift, room, drops=tuple(drops))

    def call_at(self, node: int) -> Call:
        return self.day.timing.call(self.node, self.departure_s, node)

    def can_call_at(self, node: int) -> bool:
        """Next, and then be home in time."""
        call = self.call_at(node)
        home = self.day.timing.call(node, call.departure_s, 0)
        return node not in self.visited and not call.late_s and home.arrival_s <= self.back_by_s

    def after(self, drop: Drop) -> "Run":
        """Once it has made this drop, with no others planned."""
        room, departure = self.emptied().room.less(drop.load), self.call_at(drop.node).departure_s
        return Run(self.day, drop.node, departure, self.back_by_s, room, {*self.visited, drop.node})

    def emptied(self) -> "Run":
        return replace(self, drops=(), room=Load.of([self.room, *(drop.load for drop in self.drops)]))

    @property
    def on_time(self) -> bool:
        if not self.drops and not self.node:
            return True
        return not any(call.late_s for call in self._calls) and self._calls[-1].arrival_s <= self.back_by_s

    def cheapest_place(self, drop: Drop) -> tuple[int, int] | None:
        """The added driving time and the position, if there is one that keeps the run on time."""
        if drop.node in self.visited or drop.node in self._nodes or not self.room.holds(drop.load):
            return None
        timing, travel, node = self.day.timing, self.day.timing.travel, drop.node
        origin, departure, best = self.node, self.departure_s, None
        for position, (following, latest) in enumerate(zip(self._calls, self._latest, strict=True)):
            saved = travel[origin][following.node] if origin != following.node else 0
            added = travel[origin][node] + travel[node][following.node] - saved
            if best is None or added < best[0]:
                call = timing.call(origin, departure, node)
                if not call.late_s and call.departure_s + travel[node][following.node] <= latest:
                    best = added, position
            origin, departure = following.node, following.departure_s
        return best

    def with_drop(self, drop: Drop, position: int) -> "Run":
        drops = (*self.drops[:position], drop, *self.drops[position:])
        return replace(self, drops=drops, room=self.room.less(drop.load))

    def without(self, node: int) -> "Run":
        freed = [drop.load for drop in self.drops if drop.node == node]
        if not freed:
            return self
        drops = tuple(drop for drop in self.drops if drop.node != node)
        return replace(self, drops=drops, room=Load.of([self.room, *freed]))

    @cached_property
    def _nodes(self) -> list[int]:
        return [drop.node for drop in self.drops]

    @cached_property
    def _calls(self) -> list[Call]:
        return self.day.timing.calls(self.node, self.departure_s, self._nodes)

    @cached_property
    def _latest(self) -> list[int]:
        return self.day.timing.latest_arrivals(self._nodes, self.back_by_s)


def insert(runs: Sequence[Run], drop: Drop) -> list[Run] | None:
    """The runs with this drop where it adds the least, shared among them only if it must be."""
    runs, day = list(runs), runs[0].day
    places = [(place, van) for van, run in enumerate(runs) if (place := run.cheapest_place(drop))]
    if places:
        (_, position), van = min(places)
        runs[van] = runs[van].with_drop(drop, position)
        return runs
    for van in sorted(range(len(runs)), key=lambda van: runs[van].room, reverse=True):
        part, rest = day.divide(drop, runs[van].room)
        if part.parcels and (place := runs[van].cheapest_place(part)):
            runs[van], drop = runs[van].with_drop(part, place[1]), rest
            if not rest.parcels:
                return runs
    return None


def most_pressing_first(day: Day, drops: Iterable[Drop]) -> list[Drop]:
    """By the close of the window, and then by the share of a van."""
    largest = Load(*map(max, zip(*(vehicle.room for vehicle in day.vehicles), strict=True)))

    def urgency(drop: Drop) -> tuple[int, float]:
        return day.timing.windows[drop.node][1], -max(drop.load.dl / largest.dl, drop.load.g / largest.g)

    return sorted(drops, key=urgency)


def cheapest_insertion(day: Day, start: Draft = ()) -> Draft:
    """Add to `start` each stop that it skips and that fits."""
    drafts = [*start, *[()] * (len(day.vehicles) - len(start))]
    runs = [Run.from_depot(day, vehicle, drops) for vehicle, drops in zip(day.vehicles, drafts, strict=True)]
    for drop in most_pressing_first(day, (day.stops[node] for node in day.skipped(start))):
        runs = insert(runs, drop) or runs
    return [run.drops for run in runs]


def nearest_neighbour(day: Day, split: bool = False) -> Draft:
    """Each van in turn drives on to the nearest stop that it can serve: whole, or with `split` in part."""
    waiting, draft = dict(day.stops), []
    for vehicle in day.vehicles:
        run, drops = Run.from_depot(day, vehicle), []
        while step := _nearest_drop(run, waiting, split):
            drop, rest = step
            drops.append(drop)
            run, waiting[drop.node] = run.after(drop), rest
            if not rest.parcels:
                del waiting[drop.node]
        draft.append(drops)
    whole = [[drop for drop in drops if drop.node not in waiting] for drops in draft]
    # Without a stop that was left half served, a tour can be late, if the way through it was a short cut.
    if all(Run.from_depot(day, *each).on_time for each in zip(day.vehicles, whole, strict=True)):
        return whole
    return ()


def _nearest_drop(run: Run, waiting: dict[int, Drop], split: bool) -> tuple[Drop, Drop] | None:
    day = run.day
    for node in sorted(waiting, key=day.timing.travel[run.node].__getitem__):
        smallest = day.loads[waiting[node].parcels[-1]] if split else waiting[node].load
        if run.room.holds(smallest) and run.can_call_at(node):
            return day.divide(waiting[node], run.room)
    return None
