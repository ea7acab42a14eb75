"""Whole GRPO steps, ours beside stock TRL's: the same model, tasks, seeds, precision and threads.

Each side of each workload runs in a process of its own, one after the other, so that peak memory is its own.
"""

import argparse
import json
import resource
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from stock import SETTINGS, StockBackend
from transformers import PrinterCallback, TrainerCallback

from dispatchlab.config import Profile, load_curriculum, load_profile
from dispatchlab.envs import get_environment
from dispatchlab.files import cache_folder
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.hardware import has_gpu, resolve_precision
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.stage import Stage
from dispatchlab.stage_config import StageConfig
from dispatchlab.train import train
from dispatchlab.train.backends.plain import Backend
from dispatchlab.train.backends.startup import require_training_stack
from dispatchlab.train.planning.task_cache import cached_task
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.stages.phase import phase_trainer
from dispatchlab.train.step import Experience

PHASE = Stage.phase(1)
DRAFTER_TASKS = 24
UNTIMED_STEPS = int(has_gpu())
"""On a GPU the first step compiles kernels, which the second side would find in the cache."""


@dataclass(frozen=True)
class Workload:
    env: str
    tier: str
    stops: int | None = None
    warm: bool = True
    group_factor: int = 1
    prompt_factor: int = 1


WORKLOADS = {
    "shipment_easy": Workload("shipment", "easy"),
    "shipment_medium": Workload("shipment", "medium"),
    "pack_route_14_stops": Workload("pack_route", "medium", stops=14),
    "pack_route_easy": Workload("pack_route", "easy"),
    "untrained": Workload("pack_route", "easy", warm=False),
    "group_x4": Workload("pack_route", "easy", group_factor=4),
    "prompt_x10": Workload("pack_route", "easy", prompt_factor=10),
}
USUAL = list(WORKLOADS)[:4]


def warm_start(env: str, profile: Profile) -> Path | None:
    """The curriculum's own warm start, which is trained once and kept."""
    require_training_stack()
    folder = (
        cache_folder() / "benchmarks" / f"{env}-{Path(profile.model).name}-{profile.warmstart_step_factor}"
    )
    settings = profile.model_dump(exclude={"name", "format_version"})
    with redirect_stdout(sys.stderr):
        return train(env, profile.name, phase="warmstart", settings=settings, output_dir=folder).adapter


def build_trainer(
    workload: Workload, config: StageConfig, adapter: Path | None, ours: bool, folder: Path
) -> Any:
    profile, environment = config.profile, get_environment(workload.env)
    base = PretrainedModel.open(profile.model)
    if workload.prompt_factor > 1:
        lengthen_prompts(base, workload.prompt_factor)
    tasks = (cached_task(environment, workload.tier, "train", index, 0) for index in count())
    fitting = (task for task in tasks if not workload.stops or len(task.instance.stops) == workload.stops)
    sources = config.curriculum.phase1.tasks
    # The drafts come from other tasks than those that are played, as they do in training.
    calibration = calibrate(Stream(PHASE, sources, list(islice(fitting, DRAFTER_TASKS)), 0).sample(), base)
    stream = Stream(PHASE, sources, list(islice(fitting, 8)), 0)
    backend = (Backend if ours else StockBackend)(base, profile, config.lora, calibration.budget.episode)
    backend.prepare()
    model = backend.load_for_training(adapter, seed=0)
    return phase_trainer(model, backend, backend.methods(model, print), config, stream, calibration, folder)


def lengthen_prompts(base: PretrainedModel, factor: int) -> None:
    """Repeats the text inside each message. After whole repeated turns, a model replies with nothing."""
    usual = base.chat.before_reply

    def longer(so_far: Any, messages: Any) -> list[int]:
        repeated = [each | {"content": "\n".join([each["content"]] * factor)} for each in messages]
        return usual(so_far, messages if so_far else repeated)

    base.chat.before_reply = longer


class Meter(TrainerCallback):
    """Times each step from its first sampled token to the end of the optimiser's step."""

    def __init__(self, trainer: Any) -> None:
        self.totals: Counter[str] = Counter()
        self._usual_sample = trainer.sample
        self._half = "update"
        trainer.sample = self._sample
        trainer.model.get_input_embeddings().register_forward_hook(self._count)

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

    def _count(self, _: Any, ids: Any, __: Any) -> None:
        self.totals[f"{self._half}_tokens"] += ids[0].numel()
        self.totals[f"{self._half}_passes"] += 1


def now() -> float:
    if has_gpu():
        torch.cuda.synchronize()
    return perf_counter()


def measure(workload: Workload, config: StageConfig, adapter: Path | None, ours: bool) -> dict[str, float]:
    """The means of one step, and the process's peak memory."""
    require_training_stack()
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        trainer = build_trainer(workload, config, adapter, ours, Path(folder))
        trainer.remove_callback(PrinterCallback)
        trainer.model(torch.ones(1, 8, dtype=torch.long, device=trainer.model.device))  # reads the weights in
        trainer.add_callback(meter := Meter(trainer))
        trainer.train()
    means = {key: total / (config.steps - UNTIMED_STEPS) for key, total in meter.totals.items()}
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if has_gpu() else resident
    return means | {"update_s": means["step_s"] - means["sampling_s"], "peak_gb": peak / 1e9}


def alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(name: str, profile: Profile, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    workload = WORKLOADS[name]
    settings = [
        f"steps={options.steps + UNTIMED_STEPS}",
        f"group_size={options.group_size * workload.group_factor}",
    ]
    config = StageConfig(stage=PHASE, curriculum=load_curriculum(workload.env, settings), profile=profile)
    adapter = alone(warm_start, workload.env, profile) if workload.warm else None
    sides = {side: alone(measure, workload, config, adapter, side == "ours") for side in ("stock", "ours")}
    print(name, json.dumps(sides), file=sys.stderr)
    if sides["ours"].get("tied_groups") == 1:
        print(
            f"{name}: every group tied, so our update was skipped and the ratio flatters it", file=sys.stderr
        )
    return sides


def show(results: dict[str, dict[str, dict[str, float]]], speedups: dict[str, float]) -> None:
    columns = {"step_s": 1, "sampling_s": 1, "update_s": 1, "sampled_tokens": 0, "sampling_passes": 0}
    columns |= {"sampling_tokens": 0, "update_tokens": 0, "tied_groups": 2, "peak_gb": 2}
    table = Table("workload", "side", *(key.replace("_", "\n") for key in columns), "speed-up", box=None)
    for name, sides in results.items():
        for side, figures in sides.items():
            cells = [f"{figures.get(key, 0):.{digits}f}" for key, digits in columns.items()]
            table.add_row(name, side, *cells, f"{speedups[name]:.1f}" if side == "ours" else "")
    Console(width=130).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=[*USUAL, "untrained"])
    parser.add_argument("--steps", type=int, default=2, help="a side and workload")
    parser.add_argument("--group-size", type=int, default=8)
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a key of the profile"
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    fixed = ["step_factor=1", "val_tasks=2", "gradient_checkpointing=false", "warmstart_step_factor=0.15"]
    profile = load_profile("gpu" if has_gpu() else "cpu", [*fixed, *options.set])
    profile = profile.model_copy(update={"precision": resolve_precision(profile.precision)})
    method = (
        f"{profile.model} in {profile.precision} on "
        f"{torch.cuda.get_device_name() if has_gpu() else f'{torch.get_num_threads()} CPU threads'}; "
        f"means of {options.steps} steps, each {profile.tasks_per_step} x {options.group_size} rollouts. "
        f"Stock: {SETTINGS}; micro-batches of {profile.micro_batch}."
    )
    results = {name: compare(name, profile, options) for name in options.workloads}
    speedups = {name: sides["stock"]["step_s"] / sides["ours"]["step_s"] for name, sides in results.items()}
    if options.json:
        report = {"speedup": {name: ratio for name, ratio in speedups.items() if name in USUAL}}
        report["worst_case"] = {name: ratio for name, ratio in speedups.items() if name == "untrained"}
        report["scaling"] = {name: ratio for name, ratio in speedups.items() if "_x" in name}
        print(json.dumps(report | {"figures": results, "method": method}))
    else:
        show(results, speedups)
        print(method)


if __name__ == "__main__":
    main()
