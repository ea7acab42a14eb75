"""A teacher of the protocol alone. It shows every action and field, and chooses among them at random.

Its scratch line copies from the status each lane's first open route and first held shipment,
and then makes a choice that takes no heed of them. GRPO can only strengthen what a model sometimes does,
and a small model learns a choice quickly when the facts that bear on it stand just before it.
"""

from random import Random
from typing import NamedTuple

from dispatchlab.envs.base import Situation
from dispatchlab.envs.shipment.actions import Action, EndTurn, Escalate, Reroute, SetPriority
from dispatchlab.envs.shipment.players.messages import brief_apology
from dispatchlab.envs.shipment.players.policies import read_status, true_message
from dispatchlab.envs.shipment.players.scratch import open_roads, shipment_note, with_scratch_line
from dispatchlab.envs.shipment.rules.network import Load, Network
from dispatchlab.envs.shipment.rules.simulation import Move, carry_out
from dispatchlab.envs.shipment.rules.visibility import View


class _Choice(NamedTuple):
    words: str
    move: Move | None


def naive(situation: Situation[View]) -> str:
    view, random = situation.view, situation.random()
    if view.networks is None:
        return with_scratch_line([], [read_status(view)])
    network, _ = view.networks
    if view.replies_this_turn > 1:
        return finish_turn(situation)
    notes, actions = [], list[Action]()
    for route, load in _openings(network):
        choice = random.choice(_choices(network, load, random))
        notes.append(f"{route} open, {shipment_note(network, load)}: {choice.words}")
        if choice.move:
            actions.append(choice.move)
            network = carry_out(network, choice.move)
    if view.one_shot:
        actions += _messages(view, network, list(network.loads))
    if view.one_shot or not any(isinstance(action, Reroute) for action in actions):
        actions.append(EndTurn())
    return with_scratch_line(notes, actions)


def finish_turn(situation: Situation[View]) -> str:
    """A critic that knows no route. It tells customers of this turn's moves, and idles from then on.

    With `idle` as the critic, a reply that moves a shipment and leaves its turn open for the news earns less
    than one that ends the turn at once, so a model learns never to write.
    """
    view = situation.view
    if view.networks is None:
        return with_scratch_line([], [read_status(view)])
    # Only those that the answer to the moves has named, so that each message copies a line of it.
    answer = situation.messages[-1]["content"] if view.replies_this_turn > 1 else ""
    network, _ = view.networks
    named = [key for key in network.loads if key in answer]
    return with_scratch_line([], [*_messages(view, network, named), EndTurn()])


def _openings(network: Network) -> list[tuple[str, Load]]:
    """It passes over lanes with no open route, so a model that writes only one note isn't stuck on them."""
    firsts = [loads[0] for loads in network.held_by_lane().values()]
    openings = [(road.id, load) for load in firsts for road in open_roads(network, load)[:1]]
    return openings or [("none", load) for load in firsts[:1]]


def _choices(network: Network, load: Load, random: Random) -> list[_Choice]:
    carrier = random.choice(network.carriers_for(load))
    new_carrier, handover = (None, "") if carrier == load.carrier else (carrier, f" with {carrier}")
    choices = [
        _Choice("first", SetPriority(priority_ids=(load.id,))),
        _Choice("escalate", Escalate(shipment_id=load.id, reason="held")),
    ]
    for road in network.lane(load):
        move = Reroute(shipment_id=load.id, new_route=road.id, new_carrier=new_carrier)
        if road.id != load.route:
            choices.append(_Choice(f"to {road.id}{handover}", move))
        elif new_carrier:
            choices.append(_Choice(f"stays on {road.id}{handover}", move))
        else:
            choices.append(_Choice("stays", None))
    return choices


def _messages(view: View, network: Network, keys: list[str]) -> list[Action]:
    owed = [key for key in keys if key in view.causes and view.told.get(key) != network.etas[key]]
    return [true_message(view, network, key, brief_apology) for key in owed]
