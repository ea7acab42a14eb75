"""The score of a finished simulation: 0 for idle play, 1 for the reference's."""

from dataclasses import dataclass
from functools import lru_cache

from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.shipment.rules.raw_score import Stakes, raw_score, rescued
from dispatchlab.envs.shipment.rules.simulation import Simulation
from dispatchlab.envs.shipment.rules.visibility import Visibility
from dispatchlab.envs.shipment.solvers.strategy import choose_moves, choose_region
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import Outcome

_MESSAGE_WEIGHTS = MessageWeights()


@dataclass(frozen=True)
class ScoreRange:
    idle_raw: float
    reference_raw: float
    reference_rescued: float


@lru_cache(maxsize=1024)
def score_range(task: ShipmentTask) -> ScoreRange:
    simulation = Simulation(task)
    visibility = Visibility(simulation)
    while not simulation.over:
        for move in choose_moves(*visibility.look(choose_region(visibility.shipments()))):
            simulation.move(move)
        visibility.end_turn()
    stakes = Stakes(simulation.idle)
    return ScoreRange(
        idle_raw=raw_score(*stakes.totals(simulation.idle)),
        reference_raw=raw_score(*stakes.totals(simulation.network), communication=bool(simulation.affected)),
        reference_rescued=rescued(simulation.network, simulation.idle, simulation.affected),
    )


def outcome(simulation: Simulation) -> Outcome:
    saved, kept, restraint = Stakes(simulation.idle).totals(simulation.network)
    communication = _communication(simulation)
    raw = raw_score(saved, kept, restraint, communication)
    best = score_range(simulation.task)
    metrics = {
        "raw_score": raw,
        "delay_saved": saved,
        "sla_kept": kept,
        "communication": communication,
        "restraint": restraint,
    }
    return Outcome(_share(raw - best.idle_raw, best.reference_raw - best.idle_raw), metrics=metrics)


def progress(simulation: Simulation) -> float:
    return _share(
        rescued(simulation.network, simulation.idle, simulation.affected),
        score_range(simulation.task).reference_rescued,
    )


def _communication(simulation: Simulation) -> float:
    owed = [shipment for shipment in simulation.task.shipments if shipment.id in simulation.affected]
    earned = sum(
        each.importance * _MESSAGE_WEIGHTS.quality(simulation.last_messages.get(each.id)) for each in owed
    )
    return earned / sum(each.importance for each in owed) if owed else 0.0


def _share(gained: float, possible: float) -> float:
    """Where nothing can be gained, losing nothing is full marks."""
    if possible <= 0:
        return float(gained >= 0)
    return min(1.0, max(0.0, gained / possible))
