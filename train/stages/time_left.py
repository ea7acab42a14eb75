"""How long a run has still to go."""

from collections.abc import Sequence
from contextlib import suppress

from dispatchlab.errors import InputError
from dispatchlab.stage import Stage
from dispatchlab.stage_config import StageConfig
from dispatchlab.terminal import duration
from dispatchlab.train.planning.plan import RunPlan, StagePlan

_IMITATION = "imitation"
_WORK_OF_A_ROLLOUT = {"episode": 2.0, "reply": 1 / 6}
"""In warm-start episodes, as on a CPU. It only stands in until a step with that credit has been timed."""


class RunClock:
    """Adds up the steps and the vals that are to come, each at the pace last seen for its kind."""

    def __init__(self, pending: Sequence[StagePlan], val_seconds: float = 0.0) -> None:
        self._pending = {each.stage: each for each in pending}
        self._val_seconds = val_seconds
        self._paces: dict[str, float] = {}
        """Seconds for a unit of work, by the kind of step."""

    def scored(self, stage: Stage, val_seconds: float) -> None:
        """The stage is over, even if it ended early."""
        del self._pending[stage]
        self._val_seconds = val_seconds

    def time_left(self, stage: Stage, steps_done: int, seconds_a_step: float) -> str:
        """For the whole run, given how far the present stage has come and how fast."""
        kind, work = _work_of_a_step(self._pending[stage].config)
        pace = self._paces[kind] = seconds_a_step / work
        seconds, all_timed = self._val_seconds * len(self._pending), True
        for each in self._pending.values():
            kind, work = _work_of_a_step(each.config)
            steps = max(0, each.stop_step - (steps_done if each.stage == stage else each.steps_done))
            seconds += steps * work * self._paces.get(kind, pace)
            all_timed &= kind in self._paces
        return f"{'about' if all_timed else 'roughly'} {duration(seconds)}"


def last_val_seconds(plan: RunPlan) -> float:
    """As an earlier command measured it, or 0 if none did."""
    for each in reversed(plan.stages):
        with suppress(InputError):  # a damaged record of times is no reason not to train
            if each.finished and (timing := plan.run.stage(each.stage).timing()):
                return timing.val_seconds
    return 0.0


def _work_of_a_step(config: StageConfig) -> tuple[str, float]:
    if not config.stage.is_phase:
        return _IMITATION, config.profile.warmstart_batch
    phase = config.phase
    rollouts = config.profile.tasks_per_step * phase.groups_a_task * phase.group_size
    return phase.credit, rollouts * _WORK_OF_A_ROLLOUT[phase.credit]
