"""The shipped recipes' first phases as trainers to time: ours, or stock TRL's on the same groups."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from stock import StockBackend
from transformers import PrinterCallback

from dispatchlab.config import Profile, load_curriculum, load_profile
from dispatchlab.envs import play
from dispatchlab.envs.loop import chats_of
from dispatchlab.files import cache_folder
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.hardware import denormals_as_zero, has_gpu, resolve_precision
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.stage import Stage
from dispatchlab.stage_config import StageConfig
from dispatchlab.train import train
from dispatchlab.train.backends.plain import Backend
from dispatchlab.train.backends.startup import require_training_stack
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.stages.phase import phase_trainer

PHASE = Stage.phase(1)


@dataclass(frozen=True)
class Workload:
    curriculum: str
    tier: str
    warm: bool = False
    stops: int | None = None
    group_factor: int = 1
    prompt_factor: int = 1

    def config(self, profile: Profile, settings: Sequence[str]) -> StageConfig:
        return StageConfig(
            stage=PHASE, curriculum=load_curriculum(self.curriculum, settings), profile=profile
        )


WORKLOADS = {
    "shipment_easy": Workload("shipment", "easy", warm=True),
    "shipment_medium": Workload("shipment", "medium", warm=True),
    "pack_route": Workload("pack_route_steps", "medium"),
    "courier": Workload("courier_steps", "1"),
    "untrained": Workload("pack_route", "easy"),  # it rambles, so its replies share only the prompt
}
USUAL = list(WORKLOADS)
WORKLOADS |= {  # whole episodes, and how they scale
    "pack_route_14_stops": Workload("pack_route", "medium", warm=True, stops=14),
    "pack_route_easy": Workload("pack_route", "easy", warm=True),
    "group_x4": Workload("pack_route", "easy", warm=True, group_factor=4),
    "gpu_check": Workload(str(Path(__file__).with_name("gpu_check.yaml")), "easy"),
    "prompt_x10": Workload("pack_route", "easy", warm=True, prompt_factor=10),
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--adapter", type=Path, help="a warm start for all that need one, so that none is trained"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a key of the profile"
    )


def profile_of(options: argparse.Namespace) -> Profile:
    fixed = ["step_factor=1", "val_tasks=2", "gradient_checkpointing=false"]
    profile = load_profile("gpu" if has_gpu() else "cpu", [*fixed, *options.set])
    return profile.model_copy(update={"precision": resolve_precision(profile.precision)})


def hardware(profile: Profile) -> str:
    device = torch.cuda.get_device_name() if has_gpu() else f"{torch.get_num_threads()} CPU threads"
    return f"{profile.model} in {profile.precision} on {device}"


def start_of(workload: Workload, profile: Profile, options: argparse.Namespace) -> Path | None:
    return (options.adapter or alone(_warm_start, workload.curriculum, profile)) if workload.warm else None


def _warm_start(curriculum: str, profile: Profile) -> Path | None:
    """The curriculum's own, which is trained once and kept."""
    require_training_stack()
    name = f"{curriculum}-{Path(profile.model).name}-{profile.warmstart_step_factor}"
    settings, folder = (
        profile.model_dump(exclude={"name", "format_version"}),
        cache_folder() / "warm_starts" / name,
    )
    with redirect_stdout(sys.stderr):
        return train(
            curriculum, profile.name, phase="warmstart", settings=settings, output_dir=folder
        ).adapter


def build_trainer(
    workload: Workload, config: StageConfig, adapter: Path | None, side: str, folder: Path
) -> Any:
    base, teacher = PretrainedModel.open(config.profile.model), config.curriculum.warmstart.teacher
    if workload.prompt_factor > 1:
        _lengthen_prompts(base, workload.prompt_factor)
    stream = Stream(
        PHASE, [config.phase.tasks[0].model_copy(update={"tier": workload.tier})], None, 0, config.prompt
    )
    # The drafts come from other tasks than those that are played, as they do in training.
    problems = stream.sample()
    if workload.stops:
        tasks = (stream[index].task for index in count())
        stream = replace(
            stream,
            rows=list(islice((each for each in tasks if len(each.instance.stops) == workload.stops), 8)),
        )
    shown = zip(
        problems, play(problems, problems[0].environment.policies[teacher]) if teacher else (), strict=False
    )
    examples = [("the teacher", chat) for problem, each in shown for chat in chats_of(problem, each.messages)]
    calibration = calibrate(problems, base, more_examples=examples)
    backend_class = Backend if side == "ours" else StockBackend
    backend = backend_class(base, config.profile, config.lora, calibration.budget.episode)
    backend.prepare()
    model = backend.load_for_training(adapter, seed=0)
    model(torch.ones(1, 8, dtype=torch.long, device=model.device))  # reads the weights in
    trainer = phase_trainer(
        model, backend, backend.methods(model, print), config, stream, calibration, folder
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def _lengthen_prompts(base: PretrainedModel, factor: int) -> None:
    """Repeats the text inside each message. After whole repeated turns, a model replies with nothing."""
    usual = base.chat.before_reply

    def longer(so_far: Any, messages: Any) -> list[int]:
        repeated = [each | {"content": "\n".join([each["content"]] * factor)} for each in messages]
        return usual(so_far, messages if so_far else repeated)

    base.chat.before_reply = longer


def now() -> float:
    if has_gpu():
        torch.cuda.synchronize()
    return perf_counter()


def alone(function: Any, *arguments: Any) -> Any:
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(_as_in_training, function, *arguments).result()


def _as_in_training(function: Any, *arguments: Any) -> Any:
    with denormals_as_zero():
        return function(*arguments)
