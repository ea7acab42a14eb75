"""Carrying out a plan: the last checks, then each stage in turn."""

from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from dispatchlab.config import PHASES
from dispatchlab.envs import Problem
from dispatchlab.errors import InputError
from dispatchlab.lm.calibration import Calibration, calibrate, example_tokens
from dispatchlab.lm.hardware import denormals_as_zero, has_gpu
from dispatchlab.lm.loading import PretrainedModel, adapter_config
from dispatchlab.runs import BASE, RunFolder, check_checkpoint
from dispatchlab.train.arguments import episodes_a_step
from dispatchlab.train.backend import describe_backend, open_backend
from dispatchlab.train.display import Display
from dispatchlab.train.run_plan import RunPlan, StagePlan
from dispatchlab.train.stage_run import StageRun, ValSet
from dispatchlab.train.task_supply import Stream

_MEASURED_TASKS = 24


@denormals_as_zero()
def run_curriculum(plan: RunPlan, dry_run: bool = False) -> None:
    state = PartialState(cpu=not has_gpu())
    display = Display(quiet=not state.is_main_process)
    if not plan.pending:
        display.say(f"{plan.run.path} already holds all that was asked for. Use --restart to begin again.")
        display.results(plan.run.results())
        return
    curriculum, profile = plan.stages[0].config.curriculum, plan.stages[0].config.profile
    base = PretrainedModel.open(profile.model)

    def calibration(problems: list[Problem]) -> Calibration:
        return calibrate(problems, base, curriculum.max_reply_tokens, curriculum.max_episode_tokens)

    val = {label: ValSet(problems, calibration(problems)) for label, problems in plan.supply.val().items()}
    streams = {stage.name: plan.supply.stream(stage.name) for stage in plan.pending if stage.name != BASE}
    training = {name: (stream, calibration(stream.sample())) for name, stream in streams.items()}
    longest = max((each.budget.episode for name, (_, each) in training.items() if name in PHASES), default=0)
    backend = open_backend(base, profile, longest)
    for stage in plan.pending:
        _check_stored_weights(stage, plan, base)
    display.say(
        f"Training {profile.model} {describe_backend(profile)} on the curriculum {curriculum.name}, "
        f"in {plan.run.path}"
    )
    for line in plan.notes:
        display.say(line)
    for stage in plan.stages:
        if stage.name != BASE:
            cost = _cost(stage, streams[stage.name], base) if dry_run and not stage.finished else ""
            display.say(_describe(stage) + cost)
    if moving := [name for name in plan.outdated if plan.run.stage(name).path.exists()]:
        display.say(f"Out of date, and so moved to {plan.run.path / 'previous'}: {', '.join(moving)}")
    if state.num_processes == 1 and torch.cuda.device_count() > 1:
        display.say("Using one GPU. For all of them, run accelerate launch --multi_gpu train/grpo.py")
    if dry_run:
        return
    state.wait_for_everyone()  # every process has read the folder before one changes it
    with plan.run.locked(plan.stamp) if state.is_main_process else nullcontext():
        if state.is_main_process:
            plan.run.move_aside(plan.outdated)
        _check_shared(plan.run)
        for stage in plan.pending:
            StageRun(stage, plan.run.stage(stage.name), backend, display).run(training.get(stage.name), val)
    display.results(plan.run.results())
    display.say(f"The adapter is in {plan.run.stage(plan.stages[-1].name).adapter}")


def _describe(stage: StagePlan) -> str:
    if stage.finished:
        return f"  {stage.name}: finished"
    cap = f" of {stage.config.steps}" if stage.stop_step < stage.config.steps else ""
    done = f", {stage.steps_done} done" if stage.steps_done else ""
    return f"  {stage.name}: {stage.stop_step}{cap} steps{done}"


def _cost(stage: StagePlan, stream: Stream, base: PretrainedModel) -> str:
    """Of the steps that are left, if the model's episodes are as long as the teacher's."""
    episodes = max(0, stage.stop_step - stage.steps_done) * episodes_a_step(stage.config)
    examples = [example_tokens(stream[index], base) for index in range(min(episodes, _MEASURED_TASKS) or 1)]
    tokens, written = fmean(len(each.ids) for each in examples), fmean(sum(each.written) for each in examples)
    total = f"about {episodes * tokens:,.0f} tokens, {episodes * written:,.0f} of them in replies"
    return f"; {episodes:,} episodes, {total}"


def _check_shared(run: RunFolder) -> None:
    """The first process alone writes the checkpoints, and all of them read those."""
    PartialState().wait_for_everyone()
    if not all(gather_object([run.lock.exists()])):
        raise InputError(f"{run.path}: not every machine sees it; put --output-dir on a shared file system")


def _check_stored_weights(stage: StagePlan, plan: RunPlan, base: PretrainedModel) -> None:
    """Find damage and mismatches now, and not after earlier stages have trained or later ones have moved."""
    if stage.steps_done and (checkpoint := plan.run.stage(stage.name).last_checkpoint()):
        check_checkpoint(checkpoint[1])
        adapter_config(checkpoint[1])
    if stage.start_adapter and stage.config.parent not in (each.name for each in plan.pending):
        adapter_config(stage.start_adapter)
    if (path := stage.adapter_to_import) is None:
        return
    config, rank = adapter_config(path), stage.config.profile.lora_rank
    if config is None:
        raise InputError(f"--init-from {path}: no adapter is there")
    if Path(trained_on := config.base_model_name_or_path).name != Path(base.name).name:
        raise InputError(
            f"--init-from {path}: the adapter belongs to {trained_on}, not {base.name}; give --model"
        )
    if getattr(config, "r", rank) != rank:
        raise InputError(f"--init-from {path}: the adapter's rank is {config.r}, but lora_rank is {rank}")
    if any(path.is_relative_to(plan.run.stage(name).path.resolve()) for name in (stage.name, *plan.outdated)):
        raise InputError(f"--init-from {path}: this command redoes that stage; choose another --output-dir")
