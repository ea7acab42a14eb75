"""The training time to a val score on easy shipments, from one warm start, ours beside stock TRL's.

Both take the default recipe's first phase on easy tasks. Playing val is not counted.
"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import TrainerCallback
from workloads import WORKLOADS, add_model_options, alone, build_trainer, hardware, now, profile_of, start_of

from dispatchlab.envs import Problem, get_environment
from dispatchlab.evaluation import evaluate
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.policy import model_policy
from dispatchlab.lm.tree.attention import takes_tree
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.backends.startup import require_training_stack

EASY = WORKLOADS["shipment_easy"]


class Race(TrainerCallback):
    """One judge for both sides: our sampler, on a copy of the weights."""

    def __init__(self, config: StageConfig, options: argparse.Namespace) -> None:
        shipment, self._options = get_environment("shipment"), options
        self._problems = [
            Problem(shipment, shipment.task("easy", "val", index), "turns", config.prompt)
            for index in range(options.tasks)
        ]
        self._base, self._precision = PretrainedModel.open(config.profile.model), config.profile.precision
        self._seconds = 0.0
        self.curve: list[dict[str, float]] = []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._seconds -= now()

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        self._seconds += now()
        control.should_save = False
        if state.global_step % self._options.every == 0:
            self.curve.append(
                {"step": state.global_step, "seconds": self._seconds, "score": self._score(model)}
            )
            print(self.curve[-1], file=sys.stderr)
            control.should_training_stop |= self.curve[-1]["score"] >= self._options.target

    def _score(self, model: Any) -> float:
        with TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            copy = self._base.load(self._precision, folder)
        sampler = "tree" if takes_tree(copy, print) else "flat"
        usual = calibrate(self._problems, self._base)
        unhurried = replace(usual, budget=replace(usual.budget, episode=self._base.context))
        policy = model_policy(copy, self._base.chat, unhurried, sampler)
        return evaluate(self._problems, policy).score


def run(config: StageConfig, adapter: Path, side: str, options: argparse.Namespace) -> list[dict[str, float]]:
    require_training_stack()
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        trainer = build_trainer(EASY, config, adapter, side, Path(folder))
        trainer.add_callback(race := Race(config, options))
        trainer.train()
    return race.curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", type=float, default=0.9)
    parser.add_argument("--steps", type=int, default=40, help="the most that a side gets")
    parser.add_argument("--every", type=int, default=2, help="the steps between val scores")
    parser.add_argument("--tasks", type=int, default=16, help="of val")
    add_model_options(parser)
    options = parser.parse_args()
    profile = profile_of(options)
    config, adapter = EASY.config(profile, [f"steps={options.steps}"]), start_of(EASY, profile, options)
    curves = {side: alone(run, config, adapter, side, options) for side in ("ours", "stock")}
    reached = {
        side: next((point["seconds"] for point in curve if point["score"] >= options.target), None)
        for side, curve in curves.items()
    }
    print(json.dumps({"seconds_to_target": reached, "curves": curves, "method": hardware(profile)}))


if __name__ == "__main__":
    main()
