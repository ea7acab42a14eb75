"""The steps of a day with a fleet or a clock. A move is offered if a quick plan for the rest is found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from dispatchlab.envs.pack_route.rounds.moves import NEAREST_STOPS, Move, plan_of
from dispatchlab.envs.pack_route.schedule import clock
from dispatchlab.envs.pack_route.solvers.construction import (
    Run,
    cheapest_insertion,
    insert,
    most_pressing_first,
)
from dispatchlab.envs.pack_route.solvers.drafts import Day, Drop
from dispatchlab.envs.pack_route.solvers.search import search
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Load, Plan, kilos, litres

Proof = Sequence[Run]
"""A way to serve all that is left: the run of the van that is out, and those of the vans after it."""


@dataclass(frozen=True, eq=False)
class RuledRound:
    """The vans set out in the fleet's order, each on its own clock."""

    day: Day
    tours: tuple[tuple[Move, ...], ...]
    """The last is that of the van that is out."""
    proof: Proof

    @classmethod
    def first(cls, instance: Instance) -> "RuledRound":
        """If the day is too full, the stops that the search skips are never offered."""
        day = Day(instance)
        if day.skipped(draft := cheapest_insertion(day)):
            draft = day.draft(search(instance))
        return cls(day, ((),), [Run.from_depot(day, *each) for each in zip(day.vehicles, draft, strict=True)])

    @property
    def instance(self) -> Instance:
        return self.day.instance

    @cached_property
    def moves(self) -> list[Move]:
        return list(self._proofs)

    def after(self, move: Move) -> "RuledRound":
        return _after(self, move)

    def plan(self) -> Plan:
        return plan_of(self.instance, self.tours)

    def describe(self) -> str:
        run, vehicle = self.proof[0], self.day.vehicles[len(self.tours) - 1]
        place, room = self.instance.stops[run.node - 1] if run.node else DEPOT, self._room
        amounts = {f"{litres(room.dl)} l": vehicle.capacity_dl, f"{kilos(room.g)} kg": vehicle.capacity_g}
        state = f"Van {len(self.tours)} of {self.instance.vans} is at {place}"
        if self.instance.timed:
            state += f" at {clock(run.departure_s)}"
        if free := " and ".join(text for text, limit in amounts.items() if limit):
            state += f", with {free} free"
        if vehicle.shift_s:
            state += f". Its shift ends at {clock(run.back_by_s)}"
        return f"{state}. Stops left: {len(self._waiting)}"

    @cached_property
    def _room(self) -> Load:
        return self.proof[0].emptied().room

    @cached_property
    def _waiting(self) -> dict[int, Drop]:
        left = {parcel for run in self.proof for drop in run.drops for parcel in drop.parcels}
        nodes = sorted({drop.node for run in self.proof for drop in run.drops})
        return {
            node: self.day.drop(node, filter(left.__contains__, self.day.stops[node].parcels))
            for node in nodes
        }

    @cached_property
    def _proofs(self) -> Mapping[Move, Proof]:
        if not self._waiting:
            return {}
        run, *later = self.proof
        proofs = dict(islice(self._visits(), NEAREST_STOPS))
        if not proofs and run.drops:  # the proof that let the last move pass still holds a way on
            rest = run.drops[1:]
            ahead = run.after(run.drops[0])
            proofs[self._move(run.drops[0])] = [replace(ahead, drops=rest, room=run.room), *later]
        can_go_home = later and run.emptied().on_time
        if can_go_home and (proof := self._complete(later, run.drops)):
            seconds = self.instance.travel_s[run.node][0] if run.node else 0
            proofs[Move(0, seconds, (), True)] = proof
        return proofs

    def _visits(self) -> Iterator[tuple[Move, Proof]]:
        """At each stop the van takes all that it can, the largest first."""
        run, *later = self.proof
        for node in sorted(self._waiting, key=self.instance.travel_s[run.node].__getitem__):
            taken, rest = self.day.divide(self._waiting[node], self._room)
            if not taken.parcels or not run.can_call_at(node):
                continue
            ahead, homeless = run.after(taken), [rest] if rest.parcels else []
            for drop in run.without(node).drops:  # it keeps as much of its planned run as it can
                longer = ahead.with_drop(drop, len(ahead.drops))
                if ahead.room.holds(drop.load) and longer.on_time:
                    ahead = longer
                else:
                    homeless.append(drop)
            if proof := self._complete([ahead, *(each.without(node) for each in later)], homeless):
                yield self._move(taken), proof

    def _move(self, drop: Drop) -> Move:
        run = self.proof[0]
        call, whole = run.call_at(drop.node), len(drop.parcels) == len(self._waiting[drop.node].parcels)
        seconds = self.instance.travel_s[run.node][drop.node]
        wait = call.start_s - call.arrival_s
        return Move(drop.node, seconds, drop.parcels, whole, wait)

    def _complete(self, runs: Sequence[Run], homeless: Sequence[Drop]) -> Proof | None:
        """Find places for the homeless drops, or else for all drops afresh."""
        if all(run.on_time for run in runs) and (proof := _with_all(runs, homeless)):
            return proof
        parcels: dict[int, list[int]] = {}
        for drop in (*homeless, *(drop for run in runs for drop in run.drops)):
            parcels.setdefault(drop.node, []).extend(drop.parcels)
        emptied = [run.emptied() for run in runs]
        return _with_all(emptied, [self.day.drop(node, each) for node, each in parcels.items()])


def _with_all(runs: Proof, drops: Sequence[Drop]) -> Proof | None:
    for drop in most_pressing_first(runs[0].day, drops):
        if (longer := insert(runs, drop)) is None:
            return None
        runs = longer
    return runs


@lru_cache(maxsize=4096)
def _after(before: RuledRound, move: Move) -> RuledRound:
    *done, tour = before.tours
    tours = (*before.tours, ()) if move.node == 0 else (*done, (*tour, move))
    return RuledRound(before.day, tours, before._proofs[move])
