"""A rule of thumb that a small model can learn, where it can't learn the reference's search.

Lane by lane, each held shipment takes the last-listed route with room and a working carrier. A scratch line
counts the room down, so that each choice follows from the words just before it.
"""

from functools import partial, reduce
from random import Random

from dispatchlab.envs.base import Situation
from dispatchlab.envs.shipment.actions import EndTurn, Escalate, Reroute, SetPriority, write_reply
from dispatchlab.envs.shipment.players.messages import Wording, apology, varied_apology
from dispatchlab.envs.shipment.players.policies import read_status, true_message
from dispatchlab.envs.shipment.players.scratch import open_roads, shipment_note, with_scratch_line
from dispatchlab.envs.shipment.rules.network import MAX_PRIORITY, Load, Network
from dispatchlab.envs.shipment.rules.roads import Road
from dispatchlab.envs.shipment.rules.simulation import Move, carry_out
from dispatchlab.envs.shipment.rules.visibility import View

_ODDS_OF_THE_LAST_RESORTS = 0.4
"""Under a half, so that the likeliest reply takes none, and the choice is left to GRPO."""


def first_fit(situation: Situation[View], wording: Wording = apology) -> str:
    return _reply(situation.view, wording)


def first_fit_exploring(situation: Situation[View]) -> str:
    """A teacher that shows priority and escalation at random, since GRPO can't find what is never tried."""
    return _reply(situation.view, apology, situation.random())


def first_fit_varied(situation: Situation[View]) -> str:
    """A teacher whose messages differ in length, so that GRPO has some to choose from."""
    return first_fit(situation, partial(varied_apology, random=situation.random()))


def _reply(view: View, wording: Wording, chance: Random | None = None) -> str:
    if view.networks is None:
        return write_reply([read_status(view)])
    network, _ = view.networks
    scratch, moves = _plan(network, chance) if view.replies_this_turn <= 1 else ([], [])
    if moves and not view.one_shot:
        return with_scratch_line(scratch, moves)
    network = reduce(carry_out, moves, network)
    waiting = [key for key, load in network.loads.items() if _needs_news(view, network, load)]
    messages = [true_message(view, network, key, wording) for key in waiting]
    return with_scratch_line(scratch, [*moves, *messages, EndTurn()])


def _plan(network: Network, chance: Random | None) -> tuple[list[str], list[Move]]:
    """The scratch line's notes, and the turn's moves."""
    # One draw, noted first: all that follows it can be learned, and GRPO has one token to credit.
    resorts = chance is not None and not network.turns_left and chance.random() < _ODDS_OF_THE_LAST_RESORTS
    scratch = [_turn_note(network, resorts)] if chance else []
    moves: list[Move] = []
    first: list[str] = []
    for held in network.held_by_lane().values():
        notes = [_room(network, road) for road in open_roads(network, held[0])]
        for load in held:
            if move := _first_move(network, load):
                network = carry_out(network, move)
                moves.append(move)
            elif resorts and network.queued(load) and len(first) < MAX_PRIORITY:
                first.append(load.id)
            notes.append(_note(network, load, move, load.id in first))
        scratch.append(", ".join(notes))
    if first:
        moves.append(SetPriority(priority_ids=tuple(first)))
        unescalated = (key for key in first if not network.loads[key].escalated)
        moves += [Escalate(shipment_id=key, reason="no usable route") for key in unescalated]
    return scratch, moves


def _turn_note(network: Network, resorts: bool) -> str:
    """A model that has just copied the turn's number can tell when it is the last."""
    return f"{network.turn + 1}/{network.turns}" + " last" * (not network.turns_left) + " resorts" * resorts


def _needs_news(view: View, network: Network, load: Load) -> bool:
    if load.id not in view.told:
        return load.id in view.causes
    # A held shipment slips every turn, so its customer hears again only once the time is firm.
    firm = network.turns_left == 0 or not network.held(load)
    return firm and network.eta(load) != view.told[load.id]


def _first_move(network: Network, load: Load) -> Reroute | None:
    roads = open_roads(network, load) if network.queued(load) else []
    carrier = network.carriers_for(load)[-1]
    if load.set_off or (not roads and carrier == load.carrier):
        return None
    route = roads[-1].id if roads else load.route
    return Reroute(
        shipment_id=load.id, new_route=route, new_carrier=None if carrier == load.carrier else carrier
    )


def _note(after: Network, load: Load, move: Reroute | None, goes_first: bool) -> str:
    start = shipment_note(after, load)
    if move is None:
        return f"{start} {'first' if goes_first else 'waits'}"
    if move.new_route == load.route:
        return f"{start} on {load.route}"
    return f"{start} to {_room(after, after.roads[move.new_route])}"


def _room(network: Network, road: Road) -> str:
    return f"{road.id} room {network.room(road)}"
