"""What happens round each step of any stage."""

from math import isfinite
from typing import Any

from accelerate import PartialState
from transformers import TrainerCallback

from dispatchlab.errors import TrainingError
from dispatchlab.runs import StageFolder
from dispatchlab.train.display import Bar
from dispatchlab.train.metrics_log import MetricsLog

_MOST_FP16_OVERFLOWS = 20
"""In fp16 an overflow only skips the step and halves the loss scale, which starts at 2 ** 16."""


class Steward(TrainerCallback):
    """Stops at the cap or at a bad gradient, marks whole checkpoints, and passes each step's metrics on."""

    def __init__(self, folder: StageFolder, stop_step: int, log: MetricsLog | None, bar: Bar) -> None:
        self._folder, self._stop_step, self._log, self._bar = folder, stop_step, log, bar
        self._overflows = 0

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The trainer would go by the interval stored in the checkpoint, not by the one asked for now.
        control.should_save = state.global_step % args.save_steps == 0
        if state.global_step >= self._stop_step:
            control.should_training_stop = control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            self._folder.mark_whole(state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" not in logs:
            return
        self._check_gradient(logs["grad_norm"], state.global_step, _MOST_FP16_OVERFLOWS if args.fp16 else 0)
        if self._log is None:
            return
        self._log.step(state.global_step, logs)
        rewards = {
            key.split("/")[1]: value
            for key, value in logs.items()
            if key.startswith("rewards/") and key.endswith("/mean") and value is not None
        }
        self._bar.update(state.global_step, rewards or {"loss": logs["loss"]})

    def _check_gradient(self, norm: float, step: int, most_overflows: int) -> None:
        """The trainer logs a step before it saves it, so spoilt weights never reach a checkpoint."""
        self._overflows = 0 if isfinite(norm) else self._overflows + 1
        if self._overflows > most_overflows:
            checkpoint = self._folder.last_checkpoint()
            kept = f"The last good checkpoint is {checkpoint[1]}." if checkpoint else "Nothing was saved."
            raise TrainingError(
                f"{self._folder.path.name}, step {step}: the gradient is {norm}. {kept} "
                "Go on with --set precision=fp32, or --restart with a lower learning_rate."
            )
