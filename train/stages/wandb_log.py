"""Weights & Biases, where that is set up. Each stage is a run there, but a sweep's trial is one run."""

import os
from collections.abc import Callable, Mapping
from secrets import token_hex
from typing import Any

from dispatchlab.envs import Transcript
from dispatchlab.extras import installed_version
from dispatchlab.files import read_text, write_text
from dispatchlab.runs import StageFolder, ValScore
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.planning.sweep import Trial
from dispatchlab.train.stages.validation import ValResult, val_metrics
from dispatchlab.train.trl_adapter.user_arguments import reporters

_SAMPLES_A_SOURCE = 8


class WandbLog:
    def __init__(self, trial: Trial | None, say: Callable[[str], None]) -> None:
        self._trial, self._say = trial, say
        self._run: Any = None
        self._earlier_steps = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: object, *_: object) -> None:
        self._close(failed=error is not None)  # so that a sweep takes no score from a trial that broke off

    def begin(self, folder: StageFolder, config: StageConfig) -> None:
        wanted = self._trial or "wandb" in reporters(config.trainer.get("report_to", "wandb"))
        if wanted and self._run is None:
            self._run = self._start(folder, config)

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        if self._run is not None:
            self._run.log({"train/global_step": self._earlier_steps + step, **metrics})

    def end(self, steps: int, scores: Mapping[str, ValScore], results: Mapping[str, ValResult]) -> None:
        """The stage's val results. In a trial, the last stage's are the run's summary."""
        if self._run is None:
            return
        import wandb

        samples = [
            [label, each.task_id, each.facts.outcome.score, " ".join(each.facts.faults), _as_text(each)]
            for label, result in results.items()
            for each in result.evaluation.transcripts[:_SAMPLES_A_SOURCE]
        ]
        table = wandb.Table(["tasks", "id", "score", "penalties", "transcript"], samples)
        self.log(steps, {**val_metrics(scores), "val/transcripts": table})
        if self._trial:
            self._earlier_steps += steps
        else:
            self._close()

    def _close(self, failed: bool = False) -> None:
        if self._run is not None:
            self._run.finish(exit_code=int(failed))
        self._run = None

    def _start(self, folder: StageFolder, config: StageConfig) -> Any:
        mode = os.environ.get("WANDB_MODE", "online")
        if mode == "disabled" or not installed_version("wandb"):
            return self._go_without(config, "it is disabled, or not installed")
        import wandb

        try:
            if mode != "offline" and not wandb.login(prompt=False, verify=False):
                return self._go_without(config, "you are not logged in")
            identity: dict[str, Any] = {}  # a trial's comes from its agent
            if not self._trial:
                identity = {
                    "group": folder.path.resolve().parent.name,
                    "name": config.trainer.get("run_name") or config.stage.name,
                    "id": _run_id(folder),
                    "resume": None if mode == "offline" else "allow",
                }
            run = wandb.init(
                **identity,
                project=os.environ.get("WANDB_PROJECT", "dispatchlab"),
                allow_val_change=True,
                dir=os.environ.get("WANDB_DIR", folder.path),
                config=config.model_dump(mode="json"),
                settings=wandb.Settings(quiet=True, console="off", init_timeout=20),
            )
        except (wandb.Error, ValueError) as error:
            self._say(f"Going on without Weights & Biases: {error}")
            return None
        run.define_metric("*", step_metric="train/global_step")
        return run

    def _go_without(self, config: StageConfig, reason: str) -> None:
        if "report_to" in config.trainer:
            self._say(f"Going on without Weights & Biases: {reason}.")


def _as_text(transcript: Transcript) -> str:
    return "\n\n".join(f"{message['role']}: {message['content']}" for message in transcript.messages)


def _run_id(folder: StageFolder) -> str:
    """Kept with the stage, so that a resume goes on in the same run, and a restart begins a new one."""
    if not (path := folder.path / "wandb_id.txt").is_file():
        write_text(path, token_hex(8))
    return read_text(path).strip()
