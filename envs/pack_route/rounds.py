"""A plan that is built a stop at a time. Only moves that leave the rest packable are offered."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.task import Instance, Plan, Van
from dispatchlab.errors import InputError

NEAREST_STOPS = 5
MOST_PARCELS = 500
"""Every move that is offered costs a packing of all that is left."""

Packing = Mapping[int, int]
"""The van of each parcel that is left, counted from the one that is out."""


@dataclass(frozen=True)
class Move:
    node: int
    """The row in `travel_s`. At 0, the van goes home and the next sets out."""
    seconds: int
    parcels: tuple[int, ...]
    whole: bool
    """It leaves nothing at its stop for another van."""
    packing: Packing
    """Proof that the rest can still be carried."""


@dataclass(frozen=True, eq=False)
class Round:
    """The day so far. It never changes, so all plays of a day share the states that they have in common."""

    instance: Instance
    tours: tuple[tuple[Move, ...], ...]
    """The last is that of the van that is out."""
    room_dl: int
    packing: Packing

    @property
    def node(self) -> int:
        return self.tours[-1][-1].node if self.tours[-1] else 0

    @cached_property
    def waiting(self) -> dict[int, list[int]]:
        """The parcels that are left at each node, the largest first."""
        waiting: dict[int, list[int]] = {}
        for parcel in self._largest_first:
            waiting.setdefault(self._nodes[parcel], []).append(parcel)
        return waiting

    @cached_property
    def moves(self) -> list[Move]:
        """The nearest stops first, and then the depot. There is one as long as a parcel is left."""
        if not self.packing:
            return []
        seconds, visited = self.instance.travel_s[self.node], {move.node for move in self.tours[-1]}
        nodes = sorted(self.waiting.keys() - visited, key=lambda node: (seconds[node], node))
        visits = list(islice(self._visits(nodes, visited), NEAREST_STOPS))
        if self.tours[-1] and (packing := self._pack((), 0, visited)) is not None:
            return [*visits, self._home(packing)]
        return visits or [self._by_the_proof(nodes)]

    def after(self, move: Move) -> "Round":
        return _after(self, self.moves.index(move))

    def plan(self) -> Plan:
        """Parcels are listed only at the stops that vans share, or that are still unfinished."""
        stops, parcels = self.instance.stops, self.instance.parcels
        shared = {move.node for tour in self.tours for move in tour if not move.whole}
        return tuple(
            Van(
                route=tuple(stops[move.node - 1] for move in tour),
                parcels=tuple(
                    parcels[each].id for move in tour if move.node in shared for each in move.parcels
                ),
            )
            for tour in self.tours
            if tour
        )

    @cached_property
    def _volumes(self) -> list[int]:
        return self.instance.volumes()

    @cached_property
    def _nodes(self) -> list[int]:
        return self.instance.parcel_nodes()

    @cached_property
    def _largest_first(self) -> list[int]:
        return sorted(self.packing, key=lambda parcel: (-self._volumes[parcel], parcel))

    def _visits(self, nodes: list[int], visited: set[int]) -> Iterator[Move]:
        """At each stop the van takes all that it can, the largest first."""
        for node in nodes:
            taken, room = [], self.room_dl
            for parcel in self.waiting[node]:
                if self._volumes[parcel] <= room:
                    taken.append(parcel)
                    room -= self._volumes[parcel]
            if taken and (packing := self._pack(tuple(taken), room, visited | {node})) is not None:
                yield self._visit(node, tuple(taken), packing)

    def _pack(self, taken: tuple[int, ...], room_dl: int, visited: set[int]) -> Packing | None:
        """First fit, decreasing. The van that is out can't call at a stop twice."""
        rooms = [room_dl, *[self.instance.capacity_dl] * (self.instance.vans - len(self.tours))]
        packing = {}
        for parcel in self._largest_first:
            if parcel in taken:
                continue
            volume, vans = self._volumes[parcel], range(self._nodes[parcel] in visited, len(rooms))
            if (van := next((van for van in vans if rooms[van] >= volume), None)) is None:
                return None
            rooms[van] -= volume
            packing[parcel] = van
        return packing

    def _by_the_proof(self, nodes: list[int]) -> Move:
        """Where first fit finds no way on, the packing that let the last move pass still holds one."""
        for node in nodes:
            if taken := tuple(parcel for parcel in self.waiting[node] if self.packing[parcel] == 0):
                rest = {parcel: van for parcel, van in self.packing.items() if parcel not in taken}
                return self._visit(node, taken, rest)
        return self._home(self.packing)

    def _visit(self, node: int, taken: tuple[int, ...], packing: Packing) -> Move:
        whole = len(taken) == len(self.waiting[node])
        return Move(node, self.instance.travel_s[self.node][node], taken, whole, packing)

    def _home(self, packing: Packing) -> Move:
        return Move(0, self.instance.travel_s[self.node][0], (), True, _from_the_first_van(packing))


@lru_cache(maxsize=64)
def first_round(instance: Instance) -> Round:
    if len(instance.parcels) > MOST_PARCELS:
        raise InputError(
            f"a day of {len(instance.parcels)} parcels is too large to be planned in steps; "
            f"the limit is {MOST_PARCELS}"
        )
    packing = any_packing(instance.volumes(), instance.vans, instance.capacity_dl)
    return Round(instance, ((),), instance.capacity_dl, _from_the_first_van(dict(enumerate(packing))))


@lru_cache(maxsize=4096)
def _after(before: Round, choice: int) -> Round:
    move, instance = before.moves[choice], before.instance
    if move.node == 0:
        return Round(instance, (*before.tours, ()), instance.capacity_dl, move.packing)
    *done, tour = before.tours
    room_dl = before.room_dl - sum(instance.parcels[parcel].volume_dl for parcel in move.parcels)
    return replace(before, tours=(*done, (*tour, move)), room_dl=room_dl, packing=move.packing)


def _from_the_first_van(packing: Packing) -> Packing:
    """Vans at the depot are alike, so the one that sets out may be one that has a load."""
    numbers = {van: number for number, van in enumerate(sorted(set(packing.values())))}
    return {parcel: numbers[van] for parcel, van in packing.items()}
