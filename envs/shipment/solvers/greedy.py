"""A dispatcher's rule with no search: the most important shipment first, to the route that arrives first."""

from collections.abc import Iterator
from functools import reduce

from dispatchlab.envs.shipment.actions import Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.rules.network import MAX_PRIORITY, Load, Network
from dispatchlab.envs.shipment.rules.raw_score import Stakes, raw_score
from dispatchlab.envs.shipment.rules.simulation import Move, carry_out, expected_eta


def greedy_moves(network: Network, idle: Network) -> list[Move]:
    moves: list[Move] = []
    plan = network
    for load in _by_importance(network):
        if move := _fastest_reroute(plan, plan.loads[load.id]):
            # One that waits for a forecast route keeps its place in the plan, and is moved once that opens.
            if plan.usable(load, plan.roads[move.new_route]) or move.new_route == load.route:
                moves.append(move)
            plan = carry_out(plan, move)
    if network.turns_left == 0:
        moves += _last_resorts(reduce(carry_out, moves, network), Stakes(idle))
    return moves


def _by_importance(network: Network) -> list[Load]:
    return sorted(network.loads.values(), key=lambda load: -load.booking.importance)


def _fastest_reroute(network: Network, load: Load) -> Reroute | None:
    if load.set_off or load.escalated or not network.held(load):
        return None
    carrier = network.carriers_for(load)[-1]
    new_carrier = None if carrier == load.carrier else carrier
    turns = [network, *network.outlook[: len(network.forecast)]] if network.forecast else [network]
    options = [
        Reroute(shipment_id=load.id, new_route=road.id, new_carrier=new_carrier)
        for road in network.lane(load)
        if road.id == load.route or any(turn.usable(load, turn.roads[road.id]) for turn in turns)
    ]
    etas = {move: expected_eta(carry_out(network, move), load.id) for move in options}
    best = min(etas, key=etas.__getitem__)
    return best if etas[best] < expected_eta(network, load.id) else None


def _last_resorts(network: Network, stakes: Stakes) -> list[Move]:
    """Priority for the first one, two or three in the queue, or for none, whichever ends best."""
    queued = [load.id for load in _by_importance(network) if network.queued(load)]
    endings: list[list[Move]] = [[*_escalations(network)]]
    for count in range(1, min(MAX_PRIORITY, len(queued)) + 1):
        priority = SetPriority(priority_ids=tuple(queued[:count]))
        endings.append([priority, *_escalations(carry_out(network, priority))])
    return max(endings, key=lambda moves: raw_score(*stakes.totals(reduce(carry_out, moves, network))))


def _escalations(network: Network) -> Iterator[Escalate]:
    for load in network.loads.values():
        if network.buffer(load) < 0 and network.stranded(load) and not load.escalated:
            yield Escalate(shipment_id=load.id, reason="no usable route")
