"""`greedy`, and the reference blind to one rule of the larger crises, which matters only where it holds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from dispatchlab.envs.base import Script, Situation
from dispatchlab.envs.shipment.actions import Action, GetStatus
from dispatchlab.envs.shipment.players.policies import reference, scripted
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.roads import Road, chain
from dispatchlab.envs.shipment.rules.simulation import Move
from dispatchlab.envs.shipment.rules.visibility import View
from dispatchlab.envs.shipment.solvers.greedy import greedy_moves
from dispatchlab.envs.shipment.solvers.strategy import choose_moves


def _planning_on(misread: Callable[[Network], Network]) -> Script:
    """Only the moves suffer: customers are still told the true ETA."""

    def search(network: Network, idle: Network) -> list[Move]:
        return choose_moves(misread(network), misread(idle))

    return scripted(partial(reference, search=search))


def _with_roads(network: Network, change: Callable[[Mapping[str, Road]], dict[str, Road]]) -> Network:
    return replace(network, roads=change(network.roads), forecast=tuple(map(change, network.forecast)))


def _each_leg(change: Callable[[Road], Road]) -> Callable[[Network], Network]:
    def change_all(roads: Mapping[str, Road]) -> dict[str, Road]:
        return {key: chain([change(leg) for leg in road.legs]) for key, road in roads.items()}

    return partial(_with_roads, change=change_all)


def _without_chains(network: Network) -> Network:
    in_use = {route for load in network.loads.values() for route in (load.route, load.booking.route)}
    return _with_roads(
        network, lambda roads: {key: road for key, road in roads.items() if not road.chained or key in in_use}
    )


def _never_names_a_region(situation: Situation[View]) -> list[Action]:
    return [GetStatus()] if situation.view.networks is None else reference(situation)


BASELINES = {
    "greedy": scripted(partial(reference, search=greedy_moves)),
    "ignore_forecast": _planning_on(lambda network: replace(network, forecast=())),
    "ignore_chains": _planning_on(_without_chains),
    "ignore_transfers": _planning_on(_each_leg(lambda leg: replace(leg, transfer=0))),
    "ignore_departures": _planning_on(_each_leg(lambda leg: replace(leg, departures=()))),
    "ignore_regions": scripted(_never_names_a_region),
}
