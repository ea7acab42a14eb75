"""The reference's two decisions in a turn: where to look, and what to move. Both use only what was shown."""

from collections import defaultdict
from collections.abc import Mapping

from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.simulation import Move
from dispatchlab.envs.shipment.rules.visibility import Tracked
from dispatchlab.envs.shipment.solvers.planner import planned_moves
from dispatchlab.envs.shipment.solvers.search import best_moves


def choose_region(shipments: Mapping[str, Tracked]) -> str | None:
    """The one whose shipments have lost the most, by importance, since it was last read."""
    lost: defaultdict[str | None, float] = defaultdict(float)
    for each in shipments.values():
        lost[each.region] += each.importance * max(0, each.slipped)
    return max(lost, key=lost.__getitem__)


def choose_moves(network: Network, idle: Network) -> list[Move]:
    return planned_moves(network, idle) if network.one_way else best_moves(network, idle)
