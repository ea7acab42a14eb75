"""The reference search: the best moves for one turn, supposing that traffic stays as it is.

Once the priority list is fixed, the raw score is a sum over shipments that compete only for places within
their lane. That is an assignment problem, so each list is tried and each lane solved exactly. The search
never moves a shipment to a route that is congested, or slower than the one it is on.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from math import inf
from typing import NamedTuple

from scipy.optimize import linear_sum_assignment

from dispatchlab.envs.shipment.actions import Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.rules.network import MAX_PRIORITY, QUEUE, Load, Network, places_gained
from dispatchlab.envs.shipment.rules.raw_score import Stakes, final_eta, raw_score
from dispatchlab.envs.shipment.rules.roads import Road
from dispatchlab.envs.shipment.rules.simulation import Move

_ACTION_COST = 1e-9
"""Breaks ties in favour of doing less."""
_FILL_BONUS = 1e3


class _Plan(NamedTuple):
    value: float
    loads: tuple[Load, ...]


_IMPOSSIBLE = _Plan(-inf, ())


def best_moves(network: Network, idle: Network) -> list[Move]:
    stakes = Stakes(idle)
    by_lane: dict[str, list[Load]] = {}
    for load in network.loads.values():
        by_lane.setdefault(network.roads[load.route].lane, []).append(load)
    lanes = [_Lane(loads, network, stakes) for loads in by_lane.values()]

    def value(favoured: frozenset[str]) -> float:
        changes = len(favoured ^ network.priority)
        return sum(lane.best(favoured).value for lane in lanes) - _ACTION_COST * changes

    sizes = range(0 if _may_clear_priority(network) else 1, MAX_PRIORITY + 1)
    may_gain = [key for key, load in network.loads.items() if not load.has_stated_eta]
    lists = (frozenset(ids) for size in sizes for ids in combinations(may_gain, size))
    favoured = max(lists, key=value, default=network.priority)
    planned = {load.id: load for lane in lanes for load in lane.best(favoured).loads}
    return _as_moves([planned[key] for key in network.loads], favoured, network)


def _may_clear_priority(network: Network) -> bool:
    """An empty list would clear those of the other regions too."""
    return not any(network.region(network.loads[key]) for key in network.priority)


class _Lane:
    def __init__(self, loads: list[Load], network: Network, stakes: Stakes) -> None:
        self._loads, self._network, self._stakes = loads, network, stakes
        self._roads = [road for road in network.lane(loads[0]) if road.flowing]
        holders = Counter(load.route for load in loads if load.takes_room)
        self._places = [
            road.id for road in self._roads for _ in range(min(len(loads), max(road.room, holders[road.id])))
        ]
        self._queued = [(load.id, network.queued(load)) for load in loads]
        self._plans: dict[tuple[int, ...], _Plan] = {}
        self._known_options: dict[tuple[int, int, bool], dict[str | None, _Plan]] = {}

    def best(self, favoured: frozenset[str]) -> _Plan:
        # Priority does nothing for a shipment that is moving, so most lists come to the same problem.
        passed = tuple(
            places_gained(key in favoured, len(favoured), len(self._network.loads)) * queued
            for key, queued in self._queued
        )
        if passed not in self._plans:
            self._plans[passed] = self._solve(passed)
        return self._plans[passed]

    def _solve(self, overtakes: tuple[int, ...]) -> _Plan:
        plans = [self._assign(overtakes, escalating=False)]
        if len(self._places) < len(self._loads):
            # An escalation pays only if the lane has no room left, so that is a search of its own.
            plan = self._assign(overtakes, escalating=True)
            taken = Counter(load.route for load in plan.loads if load.takes_room)
            if all(taken[road.id] >= road.room for road in self._roads):
                plans.append(plan)
        return max(plans, key=lambda plan: plan.value)

    def _assign(self, overtakes: tuple[int, ...], escalating: bool) -> _Plan:
        """Each shipment gets one of the places, or does without one."""
        columns = [*self._places, *[None] * len(self._loads)]
        options = [self._options(row, passed, escalating) for row, passed in enumerate(overtakes)]
        values = [
            [
                mine.get(place, _IMPOSSIBLE).value + _FILL_BONUS * (escalating and place is not None)
                for place in columns
            ]
            for mine in options
        ]
        _, picks = linear_sum_assignment(values, maximize=True)
        chosen = [mine[columns[pick]] for mine, pick in zip(options, picks, strict=True)]
        return _Plan(sum(each.value for each in chosen), tuple(each.loads[0] for each in chosen))

    def _options(self, row: int, overtakes: int, escalating: bool) -> dict[str | None, _Plan]:
        """One shipment's best fate with a place on each road, and under `None` without one."""
        load, network = self._loads[row], self._network
        best = self._known_options.setdefault((row, overtakes, escalating), {})
        if best:
            return best
        for fate in self._fates(load, escalating):
            changes = (fate.route != load.route) + (fate.carrier != load.carrier) + fate.escalated
            parts = self._stakes.parts(fate, final_eta(network, fate, overtakes), stranded=escalating)
            value = raw_score(*parts) - _ACTION_COST * changes
            place = fate.route if fate.takes_room and not network.queued(fate) else None
            if value > best.get(place, _IMPOSSIBLE).value:
                best[place] = _Plan(value, (fate,))
        return best

    def _fates(self, load: Load, escalating: bool) -> Iterator[Load]:
        network = self._network
        if load.escalated:
            yield load
            return
        for carrier in network.carriers_for(load):
            staying = replace(load, carrier=carrier)
            yield staying
            if escalating and network.queued(load) and not network.roads[load.booking.route].flowing:
                yield replace(staying, escalated=True)
            for road in self._roads:
                overfull = network.room(road) < 0 and road.id != load.booking.route
                if road.id != load.route and not overfull and self._is_faster(staying, road):
                    yield replace(staying, route=road.id, has_place=True)

    def _is_faster(self, load: Load, road: Road) -> bool:
        network = self._network
        if load.has_stated_eta:
            moved = replace(load, route=road.id, has_place=True)
            return network.eta(moved) < network.eta(network.loads[load.id])
        return road.minutes < network.roads[load.route].minutes + QUEUE * network.queued(load)


def _as_moves(planned: list[Load], favoured: frozenset[str], network: Network) -> list[Move]:
    # Fastest destination first: each shipment leaves a slower road, whose place the next may need.
    ordered = sorted(planned, key=lambda load: network.roads[load.route].minutes)
    moves: list[Move] = []
    for load in ordered:
        present = network.loads[load.id]
        if (load.route, load.carrier) != (present.route, present.carrier):
            carrier = load.carrier if load.carrier != present.carrier else None
            moves.append(Reroute(shipment_id=load.id, new_route=load.route, new_carrier=carrier))
    if favoured != network.priority:
        moves.append(SetPriority(priority_ids=tuple(sorted(favoured))))
    # Escalating can't be undone and room may yet open, so it waits for the last turn.
    for load in ordered if network.turns_left == 0 else ():
        if load.escalated and not network.loads[load.id].escalated:
            moves.append(Escalate(shipment_id=load.id, reason="no usable route"))
    return moves
