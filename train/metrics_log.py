"""A stage's metrics, in `metrics.jsonl` and in Weights & Biases where that is set up."""

import json
import os
from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

import wandb

from dispatchlab.files import read_text, write_text
from dispatchlab.runs import FORMAT_VERSION, StageConfig, StageFolder


class MetricsLog:
    def __init__(
        self, folder: StageFolder, config: StageConfig, steps_done: int, say: Callable[[str], None]
    ) -> None:
        self._path = folder.metrics
        # There is one line a step. Those past the checkpoint are about to be trained again.
        lines = read_text(self._path).splitlines(keepends=True) if self._path.exists() else []
        write_text(self._path, "".join(lines[:steps_done]))
        self._wandb = _start_wandb(folder, config, say)

    def step(self, step: int, metrics: Mapping[str, float | None]) -> None:
        values = {key: value for key, value in metrics.items() if value is not None}
        # JSON has no NaN.
        row = {key: value if isfinite(value) else None for key, value in values.items()}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, "step": step, **row}) + "\n")
        self.publish(step, {f"train/{key}": value for key, value in values.items()})

    def publish(self, step: int, metrics: Mapping[str, float]) -> None:
        if self._wandb is not None:
            self._wandb.log({"train/global_step": step, **metrics})

    def close(self) -> None:
        if self._wandb is not None:
            self._wandb.finish()


def _start_wandb(folder: StageFolder, config: StageConfig, say: Callable[[str], None]) -> Any:
    mode = os.environ.get("WANDB_MODE", "online")
    try:
        if mode == "disabled" or (mode != "offline" and not wandb.login(prompt=False, verify=False)):
            return None
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "dispatchlab"),
            group=folder.path.resolve().parent.name,
            name=config.stage,
            dir=os.environ.get("WANDB_DIR", folder.path),
            config=config.model_dump(mode="json"),
            settings=wandb.Settings(quiet=True, console="off", init_timeout=20),
        )
    except (wandb.Error, ValueError) as error:
        say(f"Going on without Weights & Biases: {error}")
        return None
    run.define_metric("*", step_metric="train/global_step")
    return run
