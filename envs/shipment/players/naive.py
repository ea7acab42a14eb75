"""A teacher of the protocol alone. It shows every action and field, and chooses among them at random.

Its scratch line copies from the status the first open route and a held shipment that could take it,
and then makes a choice that takes no heed of them. GRPO can only strengthen what a model sometimes does,
and a small model learns a choice quickly when the facts that bear on it stand just before it.
"""

from itertools import chain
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


class _Matter(NamedTuple):
    words: str
    load: Load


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
    note, actions = "none open", list[Action]()
    if matter := _first_matter(network):
        choice = random.choice(_choices(network, matter.load, random))
        note = f"{matter.words}: {choice.words}"
        if choice.move:
            actions.append(choice.move)
            network = carry_out(network, choice.move)
    if view.one_shot:
        actions += _messages(view, network, list(network.loads))
    if view.one_shot or not any(isinstance(action, Reroute) for action in actions):
        actions.append(EndTurn())
    return with_scratch_line([note], actions)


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


def _first_matter(network: Network) -> _Matter | None:
    """One a turn, since a small model mixes up the lanes of two."""
    lanes = network.held_by_lane().values()
    for load, *_ in lanes:
        for road in open_roads(network, load):
            return _Matter(f"{road.id} open, {shipment_note(network, load)}", load)
    for load in chain.from_iterable(lanes):
        if load.carrier in network.stopped_carriers:
            return _Matter(f"none open, {shipment_note(network, load)} on {load.route}", load)
    return None


def _choices(network: Network, load: Load, random: Random) -> list[_Choice]:
    carrier = random.choice(network.carriers_for(load))
    new_carrier, handover = (None, "") if carrier == load.carrier else (carrier, f" with {carrier}")
    choices = [
        _Choice("first", SetPriority(priority_ids=(load.id,))),
        _Choice("escalate", Escalate(shipment_id=load.id, reason="held")),
    ]
    for road in network.lane(load):
        move = Reroute(shipment_id=load.id, new_route=road.id, new_carrier=new_carrier)
        changes = road.id != load.route or new_carrier
        choices.append(_Choice(f"to {road.id}{handover}", move) if changes else _Choice("stays", None))
    return choices


def _messages(view: View, network: Network, keys: list[str]) -> list[Action]:
    owed = [key for key in keys if key in view.causes and view.told.get(key) != network.etas[key]]
    return [true_message(view, network, key, brief_apology) for key in owed]
