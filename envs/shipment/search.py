"""The reference search: the best moves for one turn, supposing that traffic stays as it is.

Once the number of priority shipments is fixed, the raw score is a sum over shipments that compete only
for room within a lane and for those priority places. That is solved exactly by dynamic programming.
It never moves a shipment to a route that is congested, or slower than the one it is on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from dispatchlab.envs.shipment.actions import Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.network import MAX_PRIORITY, QUEUE, Load, Network, Road
from dispatchlab.envs.shipment.raw_score import Stakes, final_eta, raw_score
from dispatchlab.envs.shipment.shift import Move

Key = TypeVar("Key")

_ACTION_COST = 1e-9
"""Breaks ties in favour of doing less."""


@dataclass(frozen=True)
class _Choice:
    load: Load
    favoured: bool
    value: float


class _Plan(NamedTuple):
    value: float
    choices: tuple[_Choice, ...]


class _State(NamedTuple):
    favoured: int
    room: tuple[int, ...]
    counts_on_full_lane: bool
    """An escalation so far pays only if no room is left."""


def best_moves(network: Network, idle: Network) -> list[Move]:
    stakes = Stakes(idle)
    lanes: dict[str, list[Load]] = {}
    for load in network.loads.values():
        lanes.setdefault(network.roads[load.route].lane, []).append(load)
    candidates = []
    for favoured_count in range(min(MAX_PRIORITY, len(network.loads)) + 1):
        plans = {0: _Plan(0.0, ())}
        for loads in lanes.values():
            plans = _add_lane(plans, loads, network, stakes, favoured_count)
        candidates.append(plans[favoured_count])
    return _as_moves(max(candidates, key=lambda plan: plan.value), network)


def _add_lane(
    plans: dict[int, _Plan], loads: list[Load], network: Network, stakes: Stakes, favoured_count: int
) -> dict[int, _Plan]:
    """Extend the best plan for each number of priority places used by one more lane."""
    roads = sorted((road for road in network.lane(loads[0]) if road.flowing), key=lambda road: road.minutes)
    room = tuple(network.room(road) for road in roads)
    # Room may be borrowed from a shipment that leaves later in this loop, and is checked at its end.
    floor = tuple(-sum(load.takes_room and load.route == road.id for load in loads) for road in roads)
    targets = _worth_trying(roads, len(loads))
    states = {_State(favoured, room, False): plan for favoured, plan in plans.items()}
    for load in loads:
        extended: dict[_State, _Plan] = {}
        for choice in _choices(load, targets, network, stakes, favoured_count):
            change = [_occupies(load, road) - _occupies(choice.load, road) for road in roads]
            escalates = choice.load.escalated and not load.escalated
            for state, plan in states.items():
                left = tuple(map(sum, zip(state.room, change, strict=True)))
                after = _State(state.favoured + choice.favoured, left, state.counts_on_full_lane or escalates)
                if after.favoured <= favoured_count and all(map(int.__ge__, left, floor)):
                    _keep_best(extended, after, _Plan(plan.value + choice.value, (*plan.choices, choice)))
        states = extended
    best: dict[int, _Plan] = {}
    for state, plan in states.items():
        fits = all(left >= min(0, before) for left, before in zip(state.room, room, strict=True))
        if fits and not (state.counts_on_full_lane and any(left > 0 for left in state.room)):
            _keep_best(best, state.favoured, plan)
    return best


def _worth_trying(fastest_first: list[Road], shipments: int) -> list[Road]:
    """No shipment needs a slower road once the faster ones have room for all."""
    roads, room = [], 0
    for road in fastest_first:
        if room < shipments:
            roads.append(road)
            room += road.room
    return roads


def _occupies(load: Load, road: Road) -> int:
    return load.takes_room and load.route == road.id


def _keep_best(plans: dict[Key, _Plan], key: Key, plan: _Plan) -> None:
    if key not in plans or plan.value > plans[key].value:
        plans[key] = plan


def _choices(
    load: Load, targets: list[Road], network: Network, stakes: Stakes, favoured_count: int
) -> Iterator[_Choice]:
    for option in _options(load, targets, network):
        changes = (option.route != load.route) + (option.carrier != load.carrier) + option.escalated
        for favoured in (False, True)[: 1 + bool(favoured_count)]:
            eta = final_eta(network, option, network.overtakes(favoured, favoured_count))
            cost = _ACTION_COST * (changes + (favoured != (load.id in network.priority)))
            yield _Choice(option, favoured, raw_score(*stakes.parts(option, eta, stranded=True)) - cost)


def _options(load: Load, targets: list[Road], network: Network) -> Iterator[Load]:
    if load.escalated:
        yield load
        return
    carriers = [load.carrier]
    if load.carrier in network.stopped_carriers:
        carriers += [carrier for carrier in network.carriers if carrier not in network.stopped_carriers][:1]
    present = network.roads[load.route].minutes + QUEUE * network.queued(load)
    for carrier in carriers:
        staying = replace(load, carrier=carrier)
        yield staying
        if network.queued(load) and not network.roads[load.booking.route].flowing:
            yield replace(staying, escalated=True)
        for road in targets:
            if road.id != load.route and road.minutes < present:
                yield replace(staying, route=road.id, has_place=True)


def _as_moves(plan: _Plan, network: Network) -> list[Move]:
    planned = {choice.load.id: choice.load for choice in plan.choices}
    # Fastest destination first: each shipment leaves a slower road, whose place the next may need.
    ordered = sorted(
        (planned[key] for key in network.loads), key=lambda load: network.roads[load.route].minutes
    )
    moves: list[Move] = []
    for load in ordered:
        present = network.loads[load.id]
        if (load.route, load.carrier) != (present.route, present.carrier):
            carrier = load.carrier if load.carrier != present.carrier else None
            moves.append(Reroute(shipment_id=load.id, new_route=load.route, new_carrier=carrier))
    favoured = frozenset(choice.load.id for choice in plan.choices if choice.favoured)
    if favoured != network.priority:
        moves.append(SetPriority(priority_ids=tuple(sorted(favoured))))
    # Escalating can't be undone and room may yet open, so it waits for the last turn.
    for load in ordered if network.turns_left == 0 else ():
        if load.escalated and not network.loads[load.id].escalated:
            moves.append(Escalate(shipment_id=load.id, reason="no usable route"))
    return moves
