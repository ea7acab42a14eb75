"""What a day that is planned in steps offers, whatever its rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from dispatchlab.envs.pack_route.solvers.tours import entry_for
from dispatchlab.envs.pack_route.task import Instance, Plan

NEAREST_STOPS = 5


@dataclass(frozen=True)
class Move:
    node: int
    """The row in `travel_s`. At 0, the van goes home and the next sets out."""
    seconds: int
    parcels: tuple[int, ...]
    whole: bool
    """It leaves nothing at its stop for another van."""
    wait_s: int = 0
    """For the stop's window to open."""


class Round(Protocol):
    """The day so far. It never changes, so all plays of a day share the states that they have in common."""

    @property
    def instance(self) -> Instance: ...

    @property
    def moves(self) -> Sequence[Move]:
        """The nearest stops first, and then the depot. There is one as long as a parcel is left."""

    def after(self, move: Move) -> "Round": ...

    def plan(self) -> Plan:
        """Parcels are listed only at the stops that vans share, or that are still unfinished."""

    def describe(self) -> str:
        """The present state, for a prompt."""


def plan_of(instance: Instance, tours: Sequence[Sequence[Move]]) -> Plan:
    shared = {move.node for tour in tours for move in tour if not move.whole}
    plan = []
    for van, tour in enumerate(tours):
        listed = (each for move in tour if move.node in shared for each in move.parcels)
        route, parcels = (
            [instance.stops[move.node - 1] for move in tour],
            [instance.parcels[n].id for n in listed],
        )
        if tour:
            plan.append(entry_for(instance, van, route, parcels))
    return tuple(plan)
