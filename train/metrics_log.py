"""A stage's metrics, in `metrics.jsonl` and in Weights & Biases where that is set up."""

import json
import os
from collections.abc import Callable, Mapping
from math import isfinite
from secrets import token_hex
from typing import Any

import wandb

from dispatchlab.envs import Transcript
from dispatchlab.evaluation import Evaluation
from dispatchlab.files import read_text, write_text
from dispatchlab.runs import FORMAT_VERSION, StageConfig, StageFolder

_SAMPLES_A_SOURCE = 8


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
        self._publish(step, {f"train/{key}": value for key, value in values.items()})

    def publish_val(self, step: int, evaluations: Mapping[str, Evaluation]) -> None:
        if self._wandb is None:
            return
        whole = Evaluation([each for evaluation in evaluations.values() for each in evaluation.transcripts])
        metrics: dict[str, Any] = {}
        for prefix, each in {"val": whole, **{f"val/{key}": evaluations[key] for key in evaluations}}.items():
            metrics |= {
                f"{prefix}/{name}": value for name, value in {"score": each.score, **each.rewards}.items()
            }
        samples = [
            [label, each.task_id, each.facts.outcome.score, " ".join(each.facts.faults), _as_text(each)]
            for label, evaluation in evaluations.items()
            for each in evaluation.transcripts[:_SAMPLES_A_SOURCE]
        ]
        table = wandb.Table(["tasks", "id", "score", "penalties", "transcript"], samples)
        self._publish(step, metrics | {"val/transcripts": table})

    def _publish(self, step: int, metrics: Mapping[str, Any]) -> None:
        if self._wandb is not None:
            self._wandb.log({"train/global_step": step, **metrics})

    def close(self) -> None:
        if self._wandb is not None:
            self._wandb.finish()


def _as_text(transcript: Transcript) -> str:
    return "\n\n".join(f"{message['role']}: {message['content']}" for message in transcript.messages)


def _run_id(folder: StageFolder) -> str:
    """Kept with the stage, so that a resume goes on in the same run, and a restart begins a new one."""
    if not (path := folder.path / "wandb_id.txt").is_file():
        write_text(path, token_hex(8))
    return read_text(path).strip()


def _start_wandb(folder: StageFolder, config: StageConfig, say: Callable[[str], None]) -> Any:
    mode = os.environ.get("WANDB_MODE", "online")
    try:
        if mode == "disabled" or (mode != "offline" and not wandb.login(prompt=False, verify=False)):
            return None
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "dispatchlab"),
            group=folder.path.resolve().parent.name,
            name=config.stage,
            id=_run_id(folder),
            resume=None if mode == "offline" else "allow",
            allow_val_change=True,
            dir=os.environ.get("WANDB_DIR", folder.path),
            config=config.model_dump(mode="json"),
            settings=wandb.Settings(quiet=True, console="off", init_timeout=20),
        )
    except (wandb.Error, ValueError) as error:
        say(f"Going on without Weights & Biases: {error}")
        return None
    run.define_metric("*", step_metric="train/global_step")
    return run
