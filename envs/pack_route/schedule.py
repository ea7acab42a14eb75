"""When a van is where. Grading, the solvers, the menus, the route sheet and the drawings all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dispatchlab.envs.pack_route.task import MAX_LEG_S, UNLIMITED, Instance, Vehicle


def clock(seconds: int) -> str:
    """HH:MM, rounded down. Hours go on past 24."""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}"


def window_text(window: tuple[int, int], joint: str = " to ") -> str:
    """One that never closes is stored as closing after a week."""
    opens, closes = window
    return f"from {clock(opens)}" if closes == MAX_LEG_S else f"{clock(opens)}{joint}{clock(closes)}"


class Call(NamedTuple):
    """A van at a stop. Times are seconds since midnight."""

    node: int
    arrival_s: int
    start_s: int
    """Of the service. A van that is early waits for the window to open."""
    departure_s: int
    late_s: int
    """By which the start misses the window."""


@dataclass(frozen=True)
class Schedule:
    """A tour from the depot and back, with every call as early as it can be."""

    leaves_s: int
    calls: tuple[Call, ...]
    back_s: int
    driving_s: int
    overtime_s: int

    @property
    def on_time(self) -> bool:
        return not self.overtime_s and not any(call.late_s for call in self.calls)


class Timing:
    """A day's times, by node. The depot is node 0, and is always open."""

    def __init__(self, instance: Instance) -> None:
        stops = len(instance.stops)
        self.travel = instance.travel_s
        self.windows = [each or (0, UNLIMITED) for each in (None, *(instance.windows_s or [None] * stops))]
        self.service = [0, *(instance.service_s or [0] * stops)]

    def call(self, origin: int, departure_s: int, node: int) -> Call:
        """The call at `node` of a van that leaves `origin` at that time."""
        opens, closes = self.windows[node]
        arrival = departure_s + self.travel[origin][node]
        start = max(arrival, opens)
        return Call(node, arrival, start, start + self.service[node], max(0, start - closes))

    def calls(self, origin: int, departure_s: int, tour: Sequence[int]) -> list[Call]:
        """One for each node of the tour, and last the return to the depot."""
        calls = []
        for node in (*tour, 0):
            calls.append(self.call(origin, departure_s, node))
            origin, departure_s = node, calls[-1].departure_s
        return calls

    def schedule(self, vehicle: Vehicle, tour: Sequence[int]) -> Schedule:
        """The van waits in the depot, and not at its first stop."""
        begins, ends = vehicle.shift
        if not tour:
            return Schedule(begins, (), begins, 0, 0)
        leaves = max(begins, self.windows[tour[0]][0] - self.travel[0][tour[0]])
        *calls, home = self.calls(0, leaves, tour)
        driving = sum(self.travel[a][b] for a, b in zip((0, *tour), (*tour, 0), strict=True))
        return Schedule(leaves, tuple(calls), home.arrival_s, driving, max(0, home.arrival_s - ends))

    def latest_arrivals(self, tour: Sequence[int], back_by_s: int) -> list[int]:
        """At each node of a tour that is on time, and last at the depot, for the rest to stay on time."""
        latest, following = [back_by_s], 0
        for node in reversed(tour):
            leg = self.service[node] + self.travel[node][following]
            latest.append(min(self.windows[node][1], latest[-1] - leg))
            following = node
        return latest[::-1]
