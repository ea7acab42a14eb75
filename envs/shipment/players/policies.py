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
from dispatchlab.envs.shipment.players.messages import Wording, apology
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.simulation import Move, carry_out
from dispatchlab.envs.shipment.rules.visibility import View
from dispatchlab.envs.shipment.solvers.strategy import choose_moves, choose_region

Player = Callable[[Situation[View]], list[Action]]
Search = Callable[[Network, Network], list[Move]]


def scripted(player: Player) -> Script:
    return Script(lambda situation: write_reply(player(situation)))


def true_message(view: View, network: Network, key: str, wording: Wording = apology) -> Communicate:
    cause = view.causes.get(key, ("congestion",))[0]
    return Communicate(
        shipment_id=key, message=wording(cause, format_time(_eta(view, network, key), network.now))
    )


def read_status(view: View) -> GetStatus:
    return GetStatus(region=choose_region(view.shipments))


def reference(
    situation: Situation[View], search: Search = choose_moves, wording: Wording = apology
) -> list[Action]:
    """Each turn: read the status, make the search's moves, then tell customers what came of them."""
    view = situation.view
    if view.networks is None:
        return [read_status(view)]
    network, idle = view.networks
    moves = search(network, idle) if view.replies_this_turn <= 1 else []
    if moves and not view.one_shot:
        return [*moves]
    network = reduce(carry_out, moves, network)
    waiting = [key for key in view.shipments if _needs_news(view, network, key)]
    return [*moves, *(true_message(view, network, key, wording) for key in waiting), EndTurn()]


def _eta(view: View, network: Network, key: str) -> int:
    return network.eta(network.loads[key]) if key in network.loads else view.shipments[key].eta


def _needs_news(view: View, network: Network, key: str) -> bool:
    load, last_turn = network.loads.get(key), network.turns_left == 0
    if key not in view.told:
        # Out of sight, a shipment may yet be moved.
        return key in view.causes and (load is not None or last_turn)
    # A held shipment slips every turn, so its customer hears again only once the time is firm.
    firm = last_turn or (load is not None and not network.held(load))
    return firm and abs(_eta(view, network, key) - view.told[key]) > ETA_TOLERANCE


def clumsy(situation: Situation[View]) -> list[Action]:
    """The reference, with three in ten actions turned into a mistake."""
    random, networks = situation.random(), situation.view.networks
    actions: list[Action] = []
    for action in reference(situation):
        if random.random() >= 0.3:
            actions.append(action)
        elif isinstance(action, Reroute) and networks:
            wrong = [key for key in (*networks[0].roads, "") if key != action.new_route]
            actions.append(Reroute(shipment_id=action.shipment_id, new_route=random.choice(wrong)))
        elif isinstance(action, Communicate):
            actions.append(Communicate(shipment_id=action.shipment_id, message=apology("fog", "3:10am")))
        elif isinstance(action, GetStatus | EndTurn):
            actions += [action, action]
        else:
            actions.append(Reroute(shipment_id=next(iter(situation.view.shipments))))
    return actions


def idle(situation: Situation[View]) -> list[Action]:
    return [EndTurn()]


def random_play(situation: Situation[View]) -> list[Action]:
    """Read the status, then do one well-formed thing at random for each shipment."""
    view, random = situation.view, situation.random()
    if view.networks is None:
        return [GetStatus(region=random.choice([each.region for each in view.shipments.values()]))]
    network, _ = view.networks
    actions: list[Action] = []
    for load in view.loads:
        reroute = Reroute(shipment_id=load.id, new_route=random.choice(network.lane(load)).id)
        guess = apology("congestion", format_time(network.now + 60 * random.randint(1, 12), network.now))
        options: list[Action] = [
            reroute,
            Communicate(shipment_id=load.id, message=guess),
            SetPriority(priority_ids=(load.id,)),
            Escalate(shipment_id=load.id),
        ]
        actions += random.choices(options, weights=(6, 2, 1, 1))
    return [*actions, EndTurn()]
