"""Carrying out a plan: the last checks, then each stage in turn."""

from contextlib import nullcontext
from pathlib import Path

import torch
from accelerate import PartialState

from dispatchlab.envs import Problem
from dispatchlab.errors import InputError
from dispatchlab.lm.fitting import Fit, fit
from dispatchlab.lm.hardware import has_gpu, resolve_precision
from dispatchlab.lm.loading import BaseModel, adapter_config
from dispatchlab.runs import BASE, check_checkpoint
from dispatchlab.train.display import Display
from dispatchlab.train.run_plan import RunPlan, StagePlan
from dispatchlab.train.stage_run import StageRun, ValSet


def run_curriculum(plan: RunPlan, dry_run: bool = False) -> None:
    state = PartialState(cpu=not has_gpu())
    display = Display(quiet=not state.is_main_process)
    if not plan.pending:
        display.say(f"{plan.run.path} already holds all that was asked for. Use --restart to begin again.")
        display.results(plan.run.results())
        return
    curriculum, profile = plan.stages[0].config.curriculum, plan.stages[0].config.profile
    precision = resolve_precision(profile.precision)
    base = BaseModel.open(profile.model)

    def fitted(problems: list[Problem]) -> Fit:
        return fit(problems, base, curriculum.max_reply_tokens, curriculum.max_episode_tokens)

    val = {label: ValSet(problems, fitted(problems)) for label, problems in plan.supply.val().items()}
    streams = {stage.name: plan.supply.stream(stage.name) for stage in plan.pending if stage.name != BASE}
    training = {name: (stream, fitted(stream.sample())) for name, stream in streams.items()}
    for stage in plan.pending:
        _check_stored_weights(stage, plan, base)
    display.say(
        f"Training {profile.model} in {precision} on the curriculum {curriculum.name}, in {plan.run.path}"
    )
    for line in (*plan.notes, *(_describe(stage) for stage in plan.stages if stage.name != BASE)):
        display.say(line)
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
        state.wait_for_everyone()
        for stage in plan.pending:
            StageRun(stage, plan.run.stage(stage.name), base, display).run(training.get(stage.name), val)
    display.results(plan.run.results())
    display.say(f"The adapter is in {plan.run.stage(plan.stages[-1].name).adapter}")


def _describe(stage: StagePlan) -> str:
    if stage.finished:
        return f"  {stage.name}: finished"
    cap = f" of {stage.config.steps}" if stage.stop_step < stage.config.steps else ""
    done = f", {stage.steps_done} done" if stage.steps_done else ""
    return f"  {stage.name}: {stage.stop_step}{cap} steps{done}"


def _check_stored_weights(stage: StagePlan, plan: RunPlan, base: BaseModel) -> None:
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
