"""A stage's metrics, a row a step."""

import json
from collections.abc import Mapping
from math import isfinite

from dispatchlab.files import read_text, write_text
from dispatchlab.runs import FORMAT_VERSION, StageFolder
from dispatchlab.train.stages.wandb_log import WandbLog


class MetricsLog:
    def __init__(self, folder: StageFolder, steps_done: int, wandb: WandbLog) -> None:
        self._path, self._wandb = folder.metrics, wandb
        # The rows past the checkpoint are about to be trained again.
        lines = read_text(self._path).splitlines(keepends=True) if self._path.exists() else []
        write_text(self._path, "".join(lines[:steps_done]))

    def step(self, step: int, metrics: Mapping[str, float | None]) -> None:
        values = {key: value for key, value in metrics.items() if value is not None}
        # JSON has no NaN.
        row = {key: value if isfinite(value) else None for key, value in values.items()}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, "step": step, **row}) + "\n")
        self._wandb.log(step, {f"train/{key}": value for key, value in values.items()})
