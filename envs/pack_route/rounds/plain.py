"""The steps of a plain day. A move is offered if first fit can still pack the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from dispatchlab.envs.pack_route.rounds.moves import NEAREST_STOPS, Move, plan_of
from dispatchlab.envs.pack_route.solvers.packing import any_packing
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Plan, litres

Packing = Mapping[int, int]
"""The van of each parcel that is left, counted from the one that is out."""
Option = tuple[Move, Packing]
"""A move, with proof that the rest can still be carried."""


@dataclass(frozen=True, eq=False)
class PlainRound:
    instance: Instance
    tours: tuple[tuple[Move, ...], ...]
    """The last is that of the van that is out."""
    room_dl: int
    packing: Packing

    @classmethod
    def first(cls, instance: Instance) -> "PlainRound":
        packing = any_packing(instance.volumes(), instance.vans, instance.capacity_dl)
        return cls(instance, ((),), instance.capacity_dl, _from_the_first_van(dict(enumerate(packing))))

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
        return [move for move, _ in self._options]

    def after(self, move: Move) -> "PlainRound":
        return _after(self, self.moves.index(move))

    def plan(self) -> Plan:
        return plan_of(self.instance, self.tours)

    def describe(self) -> str:
        place = self.instance.stops[self.node - 1] if self.node else DEPOT
        return (
            f"Van {len(self.tours)} of {self.instance.vans} is at {place}, "
            f"with {litres(self.room_dl)} l free. Stops left: {len(self.waiting)}"
        )

    @cached_property
    def _options(self) -> list[Option]:
        if not self.packing:
            return []
        seconds, visited = self.instance.travel_s[self.node], {move.node for move in self.tours[-1]}
        nodes = sorted(self.waiting.keys() - visited, key=lambda node: (seconds[node], node))
        visits = list(islice(self._visits(nodes, visited), NEAREST_STOPS))
        if self.tours[-1] and (packing := self._pack((), 0, visited)) is not None:
            return [*visits, self._home(packing)]
        return visits or [self._by_the_proof(nodes)]

    @cached_property
    def _volumes(self) -> list[int]:
        return self.instance.volumes()

    @cached_property
    def _nodes(self) -> list[int]:
        return self.instance.parcel_nodes()

    @cached_property
    def _largest_first(self) -> list[int]:
        return sorted(self.packing, key=lambda parcel: (-self._volumes[parcel], parcel))

    def _visits(self, nodes: list[int], visited: set[int]) -> Iterator[Option]:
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

    def _by_the_proof(self, nodes: list[int]) -> Option:
        """Where first fit finds no way on, the packing that let the last move pass still holds one."""
        for node in nodes:
            if taken := tuple(parcel for parcel in self.waiting[node] if self.packing[parcel] == 0):
                rest = {parcel: van for parcel, van in self.packing.items() if parcel not in taken}
                return self._visit(node, taken, rest)
        return self._home(self.packing)

    def _visit(self, node: int, taken: tuple[int, ...], packing: Packing) -> Option:
        whole = len(taken) == len(self.waiting[node])
        return Move(node, self.instance.travel_s[self.node][node], taken, whole), packing

    def _home(self, packing: Packing) -> Option:
        return Move(0, self.instance.travel_s[self.node][0], (), True), _from_the_first_van(packing)


@lru_cache(maxsize=4096)
def _after(before: PlainRound, choice: int) -> PlainRound:
    (move, packing), instance = before._options[choice], before.instance
    if move.node == 0:
        return PlainRound(instance, (*before.tours, ()), instance.capacity_dl, packing)
    *done, tour = before.tours
    room_dl = before.room_dl - sum(instance.parcels[parcel].volume_dl for parcel in move.parcels)
    return replace(before, tours=(*done, (*tour, move)), room_dl=room_dl, packing=packing)


def _from_the_first_van(packing: Packing) -> Packing:
    """Vans at the depot are alike, so the one that sets out may be one that has a load."""
    numbers = {van: number for number, van in enumerate(sorted(set(packing.values())))}
    return {parcel: numbers[van] for parcel, van in packing.items()}
