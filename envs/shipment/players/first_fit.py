"""A rule of thumb that a small model can learn, where it can't learn the reference's search.

Lane by lane, each held shipment takes the last-listed route with room and a working carrier. A scratch line
counts the room down, so that each choice follows from the words just before it.
"""

from functools import partial

from dispatchlab.envs.base import Situation
from dispatchlab.envs.shipment.actions import Action, EndTurn, Reroute, write_reply
from dispatchlab.envs.shipment.players.messages import Wording, apology, varied_apology
from dispatchlab.envs.shipment.players.policies import read_status, true_message
from dispatchlab.envs.shipment.players.scratch import open_roads, shipment_note, with_scratch_line
from dispatchlab.envs.shipment.rules.network import Load, Network
from dispatchlab.envs.shipment.rules.roads import Road
from dispatchlab.envs.shipment.rules.simulation import carry_out
from dispatchlab.envs.shipment.rules.visibility import View


def first_fit(situation: Situation[View], wording: Wording = apology) -> str:
    view = situation.view
    if view.networks is None:
        return write_reply([read_status(view)])
    network, _ = view.networks
    scratch, moves = [], []
    for held in network.held_by_lane().values() if view.replies_this_turn <= 1 else ():
        notes = [_room(network, road) for road in open_roads(network, held[0])]
        for load in held:
            move = _first_move(network, load)
            network = carry_out(network, move) if move else network
            notes.append(_note(network, load, move))
            moves += [move] if move else []
        scratch.append(", ".join(notes))
    actions: list[Action] = [*moves]
    if view.one_shot or not moves:
        waiting = [key for key, load in network.loads.items() if _needs_news(view, network, load)]
        actions += [*(true_message(view, network, key, wording) for key in waiting), EndTurn()]
    return with_scratch_line(scratch, actions)


def first_fit_varied(situation: Situation[View]) -> str:
    """A teacher whose messages differ in length, so that GRPO has some to choose from."""
    return first_fit(situation, partial(varied_apology, random=situation.random()))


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


def _note(after: Network, load: Load, move: Reroute | None) -> str:
    start = shipment_note(after, load)
    if move is None:
        return f"{start} waits"
    if move.new_route == load.route:
        return f"{start} on {load.route}"
    return f"{start} to {_room(after, after.roads[move.new_route])}"


def _room(network: Network, road: Road) -> str:
    return f"{road.id} room {network.room(road)}"
