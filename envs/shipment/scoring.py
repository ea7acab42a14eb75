"""The score of a finished simulation: 0 for idle play, 1 for the reference's."""

from dataclasses import dataclass
from functools import lru_cache

from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.shipment.rules.raw_score import Stakes, raw_score
from dispatchlab.envs.shipment.rules.simulation import Simulation
from dispatchlab.envs.shipment.rules.visibility import Visibility
from dispatchlab.envs.shipment.solvers.strategy import choose_moves, choose_region
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import Fault, Outcome

_MESSAGE_WEIGHTS = MessageWeights()

GUESS_COST = 1.5
FAULT_COSTS = {
    Fault.CONGESTED_ROUTE: 0.75,
    Fault.INVALID_ROUTE: 0.75,
    Fault.NO_EFFECT: 0.15,
    Fault.SPAM_MESSAGE: 0.15,
}


@dataclass(frozen=True)
class ScoreRange:
    idle_raw: float
    reference_raw: float
    reference_moves_raw: float
    """Without its messages."""


@lru_cache(maxsize=1024)
def score_range(task: ShipmentTask) -> ScoreRange:
    simulation = Simulation(task)
    visibility = Visibility(simulation)
    while not simulation.over:
        for move in choose_moves(*visibility.look(choose_region(visibility.shipments()))):
            simulation.move(move)
        visibility.end_turn()
    stakes = Stakes(simulation.idle)
    totals = stakes.totals(simulation.network)
    return ScoreRange(
        idle_raw=raw_score(*stakes.totals(simulation.idle)),
        reference_raw=raw_score(*totals, communication=bool(simulation.affected)),
        reference_moves_raw=raw_score(*totals),
    )


def outcome(simulation: Simulation, guesses: int) -> Outcome:
    saved, kept, restraint = Stakes(simulation.idle).totals(simulation.network)
    communication = _communication(simulation)
    raw = raw_score(saved, kept, restraint, communication)
    best = score_range(simulation.task)
    trial_and_error = _trial_and_error(simulation, guesses)
    metrics = {
        "raw_score": raw,
        "delay_saved": saved,
        "sla_kept": kept,
        "communication": communication,
        "restraint": restraint,
        "trial_and_error": trial_and_error,
    }
    share = share_of(raw - best.idle_raw, best.reference_raw - best.idle_raw)
    # Dividing, unlike subtracting, leaves a beginner's clumsy rescue above idling.
    return Outcome(share / (1 + trial_and_error), metrics=metrics)


def progress(simulation: Simulation) -> float:
    """The moves' part of the score, so that `routing` never prefers moves that the score likes less."""
    raw, best = raw_score(*Stakes(simulation.idle).totals(simulation.network)), score_range(simulation.task)
    return share_of(raw - best.idle_raw, best.reference_moves_raw - best.idle_raw, least=-1.0)


def _trial_and_error(simulation: Simulation, guesses: int) -> float:
    """Each reroute is answered with its ETA, so if tries were free they could stand in for the status."""
    cost = GUESS_COST * guesses + sum(FAULT_COSTS[fault] for fault in simulation.faults)
    return cost / len(simulation.task.shipments)


def _communication(simulation: Simulation) -> float:
    owed = [shipment for shipment in simulation.task.shipments if shipment.id in simulation.affected]
    earned = sum(
        each.importance * _MESSAGE_WEIGHTS.quality(simulation.last_message(each.id)) for each in owed
    )
    return earned / sum(each.importance for each in owed) if owed else 0.0


def share_of(gained: float, possible: float, least: float = 0.0) -> float:
    """Where nothing can be gained, losing nothing is full marks."""
    if possible <= 0:
        return float(gained >= 0)
    return min(1.0, max(least, gained / possible))
