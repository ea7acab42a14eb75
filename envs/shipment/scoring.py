"""The score of a finished shift: 0 for idle play, 1 for the reference's."""

from dataclasses import dataclass
from functools import lru_cache

from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.shipment.raw_score import Stakes, raw_score, rescued
from dispatchlab.envs.shipment.shift import Shift
from dispatchlab.envs.shipment.sight import Sight
from dispatchlab.envs.shipment.strategy import choose_moves, choose_region
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import Outcome

_MESSAGE_WEIGHTS = MessageWeights()


@dataclass(frozen=True)
class Yardstick:
    idle_raw: float
    reference_raw: float
    reference_rescued: float


@lru_cache(maxsize=1024)
def yardstick(task: ShipmentTask) -> Yardstick:
    shift = Shift(task)
    sight = Sight(shift)
    while not shift.over:
        for move in choose_moves(*sight.look(choose_region(sight.shipments()))):
            shift.move(move)
        sight.end_turn()
    stakes = Stakes(shift.idle)
    return Yardstick(
        idle_raw=raw_score(*stakes.totals(shift.idle)),
        reference_raw=raw_score(*stakes.totals(shift.network), communication=bool(shift.affected)),
        reference_rescued=rescued(shift.network, shift.idle, shift.affected),
    )


def outcome(shift: Shift) -> Outcome:
    saved, kept, restraint = Stakes(shift.idle).totals(shift.network)
    communication = _communication(shift)
    raw = raw_score(saved, kept, restraint, communication)
    best = yardstick(shift.task)
    metrics = {
        "raw_score": raw,
        "delay_saved": saved,
        "sla_kept": kept,
        "communication": communication,
        "restraint": restraint,
    }
    return Outcome(_share(raw - best.idle_raw, best.reference_raw - best.idle_raw), metrics=metrics)


def progress(shift: Shift) -> float:
    return _share(rescued(shift.network, shift.idle, shift.affected), yardstick(shift.task).reference_rescued)


def _communication(shift: Shift) -> float:
    owed = [shipment for shipment in shift.task.shipments if shipment.id in shift.affected]
    earned = sum(
        each.importance * _MESSAGE_WEIGHTS.quality(shift.last_messages.get(each.id)) for each in owed
    )
    return earned / sum(each.importance for each in owed) if owed else 0.0


def _share(gained: float, possible: float) -> float:
    """Where nothing can be gained, losing nothing is full marks."""
    if possible <= 0:
        return float(gained >= 0)
    return min(1.0, max(0.0, gained / possible))
