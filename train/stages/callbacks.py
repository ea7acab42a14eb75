"""What happens round each step. The trainer ends a step, then logs it, and then saves it."""

from collections.abc import Callable, Mapping
from math import isfinite
from time import monotonic
from typing import Any

from accelerate import PartialState
from transformers import TrainerCallback

from dispatchlab.config import Phase
from dispatchlab.errors import TrainingError
from dispatchlab.runs import StageFolder
from dispatchlab.stage import Stage
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.stages.display import Bar
from dispatchlab.train.stages.metrics_log import MetricsLog
from dispatchlab.train.stages.smoothing import recent_figures
from dispatchlab.train.step.advice import tie_advice, warnings_of

_MOST_FP16_OVERFLOWS = 20
"""In fp16 an overflow only skips the step and halves the loss scale, which starts at 2 ** 16."""
_STEPS_TO_APPLY = 5


class CheckpointCallback(TrainerCallback):
    """Saves at each interval and at the cap, where it stops, and marks the checkpoints that are whole."""

    def __init__(self, folder: StageFolder, stop_step: int) -> None:
        self._folder, self._stop_step = folder, stop_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The trainer would go by the interval stored in the checkpoint, not by the one asked for now.
        control.should_save = state.global_step % args.save_steps == 0
        if state.global_step >= self._stop_step:
            control.should_training_stop = control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            self._folder.mark_whole(state.global_step)


class GradientCallback(TrainerCallback):
    """Stops at a gradient that isn't finite, before the spoilt weights reach a checkpoint."""

    def __init__(self, folder: StageFolder) -> None:
        self._folder = folder
        self._overflows = 0

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" not in logs:
            return
        self._overflows = 0 if isfinite(logs["grad_norm"]) else self._overflows + 1
        if self._overflows > (_MOST_FP16_OVERFLOWS if args.fp16 else 0):
            checkpoint = self._folder.last_checkpoint()
            kept = f"The last good checkpoint is {checkpoint[1]}." if checkpoint else "Nothing was saved."
            raise TrainingError(
                f"{self._folder.path.name}, step {state.global_step}: the gradient is {logs['grad_norm']}. "
                f"{kept} Go on with --set precision=fp32, or --restart with a lower learning_rate."
            )


class TieCallback(TrainerCallback):
    """Ends a phase that has stopped teaching. The count is in the checkpoints, so it survives a resume."""

    def __init__(self, phase: Phase) -> None:
        self._phase = phase

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if tie_advice(state.log_history, self._phase):
            control.should_training_stop = control.should_save = True


class WarningCallback(TrainerCallback):
    """Says once that a phase has collapsed, or has learned to do nothing."""

    def __init__(self, stage: Stage, phase: Phase, say: Callable[[str], None]) -> None:
        self._stage, self._phase, self._say = stage, phase, say
        self._said: set[str] = set()

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for name, warning in warnings_of(state.log_history, self._phase).items():
            if name not in self._said:
                self._say(f"{self._stage}, step {state.global_step}: {warning}")
                self._said.add(name)


class UnpaidRewardCallback(TrainerCallback):
    """Names a user's reward that has applied to nothing, as one with a forgotten `return` does."""

    def __init__(self, phase: Phase, say: Callable[[str], None]) -> None:
        self._unchecked = [name for name, reward in phase.rewards.own.items() if reward.weight]
        self._say = say

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step < _STEPS_TO_APPLY and not control.should_training_stop:
            return
        for name in self._unchecked:
            if all(row.get(f"rewards/{name}/mean") is None for row in state.log_history):
                self._say(
                    f"The reward {name} has returned None for every episode so far, so it teaches nothing."
                )
        self._unchecked = []


class ValCallback(TrainerCallback):
    """Adds val scores to the log of every few steps, and of the last."""

    def __init__(self, every: int, validate: Callable[[int], Mapping[str, float]]) -> None:
        self._every, self._validate = every, validate

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" in logs and (state.global_step % self._every == 0 or control.should_training_stop):
            logs.update(self._validate(state.global_step))


class MetricsCallback(TrainerCallback):
    """Passes each step's metrics on to the log and the terminal."""

    def __init__(self, config: StageConfig, log: MetricsLog, bar: Bar) -> None:
        self._config, self._log, self._bar = config, log, bar
        self._step_began = monotonic()

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step_began = monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" not in logs:
            return
        # TRL times a step of GRPO, but none of the warm start.
        self._log.step(state.global_step, {"step_time": monotonic() - self._step_began, **logs})
        self._bar.update(state.global_step, recent_figures(state.log_history, self._config))
