"""The scripted players: the reference, and the two that mark the bottom of the scale."""

from collections.abc import Callable
from functools import reduce

from dispatchlab.envs.base import Script, Situation
from dispatchlab.envs.clock import ETA_TOLERANCE, format_time
from dispatchlab.envs.shipment.actions import (
    Action,
    Communicate,
    EndTurn,
    Escalate,
    GetStatus,
    Reroute,
    SetPriority,
    write_reply,
)
from dispatchlab.envs.shipment.episode import View
from dispatchlab.envs.shipment.network import Load, Network
from dispatchlab.envs.shipment.search import best_moves
from dispatchlab.envs.shipment.shift import carry_out

Player = Callable[[Situation[View]], list[Action]]


def scripted(player: Player) -> Script:
    return Script(lambda situation: write_reply(player(situation)))


def apology(cause: str, eta: str) -> str:
    return f"Sorry, your shipment was delayed due to {cause}. We now expect to deliver it to you by {eta}."


def true_message(view: View, network: Network, load: Load) -> Communicate:
    cause = view.causes.get(load.id, ("congestion",))[0]
    return Communicate(
        shipment_id=load.id, message=apology(cause, format_time(network.eta(load), network.now))
    )


def reference(situation: Situation[View]) -> list[Action]:
    """Each turn: read the status, make the search's moves, then tell customers what came of them."""
    view = situation.view
    if view.networks is None:
        return [GetStatus()]
    network, idle = view.networks
    moves = best_moves(network, idle) if view.replies_this_turn <= 1 else []
    if moves and not view.one_shot:
        return [*moves]
    network = reduce(carry_out, moves, network)
    waiting = [load for load in network.loads.values() if _needs_news(view, network, load)]
    return [*moves, *(true_message(view, network, load) for load in waiting), EndTurn()]


def _needs_news(view: View, network: Network, load: Load) -> bool:
    if load.id not in view.told:
        return load.id in view.causes
    # A held shipment slips every turn, so its customer hears again only once the time is firm.
    firm = not network.held(load) or network.turns_left == 0
    return firm and abs(network.eta(load) - view.told[load.id]) > ETA_TOLERANCE


def clumsy(situation: Situation[View]) -> list[Action]:
    """The reference, with three in ten actions turned into a mistake."""
    chance, networks = situation.random(), situation.view.networks
    actions: list[Action] = []
    for action in reference(situation):
        if chance.random() >= 0.3:
            actions.append(action)
        elif isinstance(action, Reroute) and networks:
            wrong = [key for key in (*networks[0].roads, "") if key != action.new_route]
            actions.append(Reroute(shipment_id=action.shipment_id, new_route=chance.choice(wrong)))
        elif isinstance(action, Communicate):
            actions.append(Communicate(shipment_id=action.shipment_id, message=apology("fog", "3:10am")))
        elif isinstance(action, GetStatus | EndTurn):
            actions += [action, action]
        else:
            actions.append(Reroute(shipment_id=situation.view.loads[0].id))
    return actions


def idle(situation: Situation[View]) -> list[Action]:
    return [EndTurn()]


def random_play(situation: Situation[View]) -> list[Action]:
    """Read the status, then do one well-formed thing at random for each shipment."""
    view, chance = situation.view, situation.random()
    if view.networks is None:
        return [GetStatus()]
    network, _ = view.networks
    actions: list[Action] = []
    for load in view.loads:
        reroute = Reroute(shipment_id=load.id, new_route=chance.choice(network.lane(load)).id)
        guess = apology("congestion", format_time(network.now + 60 * chance.randint(1, 12), network.now))
        options: list[Action] = [
            reroute,
            Communicate(shipment_id=load.id, message=guess),
            SetPriority(priority_ids=(load.id,)),
            Escalate(shipment_id=load.id),
        ]
        actions += chance.choices(options, weights=(6, 2, 1, 1))
    return [*actions, EndTurn()]
