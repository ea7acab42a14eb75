"""Whole GRPO steps of the shipped recipes, ours beside stock TRL's.

Both have the same model, tasks, seeds, groups, precision and threads, and run one after the other.
"""

import argparse
import json
import resource
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from limits import Limit
from rich.console import Console
from rich.table import Table
from stock import SETTINGS
from transformers import TrainerCallback
from workloads import (
    USUAL,
    WORKLOADS,
    Workload,
    add_model_options,
    alone,
    build_trainer,
    hardware,
    now,
    profile_of,
    start_of,
)

from dispatchlab.config import Profile
from dispatchlab.lm.hardware import has_gpu
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.backends.startup import require_training_stack
from dispatchlab.train.step import Experience

SIDES = ("stock", "ours")
UNTIMED_STEPS = int(has_gpu())
"""On a GPU the first step compiles kernels, which the second side would find in the cache."""

Figures = dict[str, float]


class Meter(TrainerCallback):
    """Times each step from its first sampled token to the end of the optimiser's step."""

    def __init__(self, trainer: Any) -> None:
        self.totals: Counter[str] = Counter()
        self._usual_sample = trainer.sample
        self._half = "update"
        trainer.sample = self._sample
        trainer.model.get_decoder().rotary_emb.register_forward_pre_hook(self._count, with_kwargs=True)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == UNTIMED_STEPS:
            self.totals.clear()
        self.totals["step_s"] -= now()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.totals["step_s"] += now()
        control.should_save = False

    def on_log(self, *_: Any, logs: Any, **__: Any) -> None:
        self.totals["tied_groups"] += logs.get("tied_groups", 0)

    def _sample(self, *arguments: Any) -> Experience:
        self._half, began = "sampling", now()
        experience: Experience = self._usual_sample(*arguments)
        self._half = "update"
        self.totals["sampling_s"] += now() - began
        self.totals["sampled_tokens"] += sum(
            len(span) for each in experience.rollouts for span in each.replies
        )
        return experience

    def _count(self, _: Any, arguments: Any, options: Any) -> None:
        hidden, positions = *arguments, *options.values()
        tokens = hidden.shape[:-1].numel()
        self.totals[f"{self._half}_tokens"] += tokens
        # A tensor, so that counting waits for no GPU.
        self.totals[f"{self._half}_pairs"] += (positions + 1).sum() * (tokens // positions.numel())
        self.totals[f"{self._half}_passes"] += 1


def measure(workload: Workload, config: StageConfig, adapter: Path | None, side: str) -> Figures:
    """The means of one step, and the process's peak memory."""
    require_training_stack()
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        trainer = build_trainer(workload, config, adapter, side, Path(folder))
        trainer.add_callback(meter := Meter(trainer))
        trainer.train()
    means = {key: float(total) / (config.steps - UNTIMED_STEPS) for key, total in meter.totals.items()}
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    means["peak_gb"] = (torch.cuda.max_memory_allocated() if has_gpu() else resident) / 1e9
    means["update_s"] = means["step_s"] - means["sampling_s"]
    limit = Limit.measure(trainer.model)
    for half in ("sampling", "update"):
        least = limit.seconds(means[f"{half}_tokens"], means[f"{half}_pairs"], backward=half == "update")
        means[f"{half}_share"] = least / means[f"{half}_s"]
    return means | {
        "matrix_gflops": limit.matrix_flops / 1e9,
        "attention_gflops": limit.attention_flops / 1e9,
    }


def compare(name: str, profile: Profile, options: argparse.Namespace) -> dict[str, Figures]:
    workload, settings = WORKLOADS[name], [f"steps={options.steps + UNTIMED_STEPS}"]
    group_size = options.group_size or workload.config(profile, []).phase.group_size
    settings.append(f"group_size={group_size * workload.group_factor}")
    config, adapter = workload.config(profile, settings), start_of(workload, profile, options)
    sides = {side: alone(measure, workload, config, adapter, side) for side in options.sides}
    print(name, json.dumps(sides), file=sys.stderr)
    if sides.get("ours", {}).get("tied_groups") == 1:
        print(
            f"{name}: every group tied, so our update skipped their rollouts and the ratio flatters it",
            file=sys.stderr,
        )
    return sides


def show(results: dict[str, dict[str, Figures]], speedups: Figures) -> None:
    columns = {
        "step_s": ".1f",
        "sampling_s": ".1f",
        "update_s": ".1f",
        "sampling_share": ".0%",
        "update_share": ".0%",
    }
    columns |= dict.fromkeys(["sampling_passes", "sampling_tokens", "update_tokens"], ".0f")
    columns |= {"peak_gb": ".2f", "matrix_gflops": ".0f", "attention_gflops": ".0f"}
    table = Table("workload", "side", *(key.replace("_", "\n") for key in columns), "speed-up", box=None)
    for name, sides in results.items():
        for side, figures in sides.items():
            cells = [f"{figures[key]:{style}}" for key, style in columns.items()]
            table.add_row(name, side, *cells, f"{speedups[name]:.1f}" if side == "ours" and speedups else "")
    Console(width=150).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=USUAL)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--steps", type=int, default=2, help="a side and workload")
    parser.add_argument("--group-size", type=int, help="in place of each recipe's own")
    parser.add_argument("--json", action="store_true")
    add_model_options(parser)
    options = parser.parse_args()
    profile = profile_of(options)
    method = (
        f"{hardware(profile)}; means of {options.steps} steps of {profile.tasks_per_step} tasks. "
        f"Stock: {SETTINGS}; micro-batches of {profile.micro_batch}."
    )
    results = {name: compare(name, profile, options) for name in options.workloads}
    pairs = {name: sides for name, sides in results.items() if len(sides) == len(SIDES)}
    speedups = {name: sides["stock"]["step_s"] / sides["ours"]["step_s"] for name, sides in pairs.items()}
    if options.json:
        report: dict[str, Any] = {"speedup": {}, "worst_case": {}, "scaling": {}}
        for name, ratio in speedups.items():
            report["worst_case" if name == "untrained" else "scaling" if "_x" in name else "speedup"][
                name
            ] = ratio
        print(json.dumps(report | {"figures": results, "method": method}))
    else:
        show(results, speedups)
        print(method)


if __name__ == "__main__":
    main()
