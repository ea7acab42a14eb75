"""The reference search where a shipment can't turn back: which route each one takes, and in which turn.

A chain needs a place on every leg, and a place may open only later in the forecast, so this is a small
integer programme and no assignment. Only this turn's moves are made; the next turn plans again. As in
`search`, no shipment is sent to a route that is congested at the time, or that brings it in no sooner.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from dispatchlab.envs.shipment.actions import Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.rules.network import MAX_PRIORITY, Load, Network, places_gained
from dispatchlab.envs.shipment.rules.raw_score import Stakes, raw_score
from dispatchlab.envs.shipment.rules.simulation import Move, carry_out

_SCALE = 1e6
"""Lifts the smallest real difference in raw score well above the solver's tolerance."""
_TIE_BREAK = 1e-9


class _Option(NamedTuple):
    fate: Load
    """The shipment in the last turn."""
    wait: int = 0
    """The turns until it is moved."""
    places: frozenset[str] = frozenset()
    move: Reroute | None = None
    favoured: bool = False


def planned_moves(network: Network, idle: Network) -> list[Move]:
    outlook, stakes = (network, *network.outlook), Stakes(idle.foreseen_end)
    options = [option for key in network.loads for option in _options(outlook, key)]
    if network.turns_left:
        # Priority and escalation count only as they stand at the end, so they wait for the last turn.
        return list(_reroutes(_choose(options, outlook, stakes)))
    queued = {option.fate.id for option in options if network.queued(option.fate)}
    counts = range(min(MAX_PRIORITY, len(queued)) + 1)
    endings = [
        _ending(network, _choose(options, outlook, stakes, favoured, escalating))
        for favoured, escalating in product(counts, (False, True) if queued else (False,))
    ]

    def value(moves: list[Move]) -> float:
        return raw_score(*stakes.totals(reduce(carry_out, moves, network))) - _TIE_BREAK * len(moves)

    return max(endings, key=value)


def _options(outlook: Sequence[Network], key: str) -> Iterator[_Option]:
    """Staying, and each move that beats it."""
    last = outlook[-1]
    yield _Option(last.loads[key])
    staying = last.eta(last.loads[key], overtakes=0)
    for wait, network in enumerate(outlook[: 1 + len(outlook[0].forecast)]):
        load = network.loads[key]
        if load.set_off or load.escalated:
            return
        for road, carrier in product(network.lane(load), network.carriers_for(load)):
            if wait and road == outlook[wait - 1].roads[road.id]:
                continue  # it could have gone a turn sooner
            usable = network.usable(load, road)
            if not (carrier != load.carrier if road.id == load.route else usable):
                continue
            fate = replace(load, route=road.id, carrier=carrier, has_place=usable or load.has_place)
            if road.id != load.route and last.queued(fate) and len(outlook) > 1 + len(outlook[0].forecast):
                continue  # a few hours on a road that will flood aren't worth missing what may yet open
            held = sum(turn.held(fate) for turn in outlook[wait:-1])
            fate = replace(fate, lost=load.lost + held * network.turn_minutes)
            if last.eta(fate, overtakes=0) < staying:
                new_carrier = carrier if carrier != load.carrier else None
                move = Reroute(shipment_id=key, new_route=road.id, new_carrier=new_carrier)
                yield _Option(fate, wait, network.places_needed(load, road) if usable else frozenset(), move)


def _choose(
    options: Sequence[_Option],
    outlook: Sequence[Network],
    stakes: Stakes,
    favoured: int = 0,
    escalating: bool = False,
) -> list[_Option]:
    """One option for each shipment, `favoured` of them with priority.

    With `escalating`, a shipment left in a queue is taken to be stranded, which the caller has to check.
    """
    last = outlook[-1]
    if favoured:
        options = [*options, *(each._replace(favoured=True) for each in options if last.queued(each.fate))]

    def value(option: _Option) -> float:
        eta = last.eta(option.fate, places_gained(option.favoured, favoured, len(last.loads)))
        rescued_by_hand = escalating and last.queued(option.fate) and eta > option.fate.deadline
        fate = replace(option.fate, escalated=True) if rescued_by_hand else option.fate
        # Of equal plans, prefer fewer moves and then earlier arrivals.
        effort = (option.move is not None) * (100 + (eta - last.start) / 10)
        return raw_score(*stakes.parts(fate, eta, stranded=escalating)) - _TIE_BREAK * effort

    if len(options) == len(last.loads):
        return list(options)
    rows = [([each.fate.id == key for each in options], 1, 1) for key in last.loads]
    rows.append(([each.favoured for each in options], favoured, favoured))
    for leg, wait in sorted({(leg, each.wait) for each in options for leg in each.places}):
        room = max(turn.room(turn.roads[leg]) for turn in outlook[: wait + 1])
        rows.append(([leg in each.places and each.wait <= wait for each in options], 0, room))
    matrix, least, most = (np.array(column, dtype=float) for column in zip(*rows, strict=True))
    result = milp(
        [-_SCALE * value(option) for option in options],
        integrality=1,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(matrix, least, most),
        options={"mip_rel_gap": 0},
    )
    return [option for option, taken in zip(options, result.x, strict=True) if taken > 0.5]


def _reroutes(plan: Sequence[_Option]) -> Iterator[Reroute]:
    return (option.move for option in plan if option.move and option.wait == 0)


def _ending(network: Network, plan: Sequence[_Option]) -> list[Move]:
    """The last turn's moves: the plan's, then escalating each shipment whose SLA only that can save."""
    moves: list[Move] = [*_reroutes(plan)]
    favoured = sorted(option.fate.id for option in plan if option.favoured)
    if network.priority != frozenset(favoured):
        moves.append(SetPriority(priority_ids=tuple(favoured)))
    after = reduce(carry_out, moves, network)
    for load in after.loads.values():
        if after.buffer(load) < 0 and after.stranded(load) and not load.escalated:
            moves.append(Escalate(shipment_id=load.id, reason="no usable route"))
    return moves
