"""TRL's arguments: those that follow from the recipe, our defaults, and the user's on top."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from transformers import Trainer, get_scheduler
from trl import GRPOConfig, SFTConfig

from dispatchlab.errors import InputError
from dispatchlab.lm.hardware import has_gpu, resolve_precision
from dispatchlab.stage import WARM_START
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.trl_adapter.mends import on_one_device
from dispatchlab.train.trl_adapter.user_arguments import check_user_arguments, reporters

_WARMUP_SHARE = 0.04


@dataclass(frozen=True)
class Batch:
    tasks: int
    """In one optimiser step, over all processes."""
    micro_batch: int
    accumulation: int


def derive_batch(tasks: int, rows_a_task: int, processes: int, max_micro_batch: int) -> Batch:
    """A batch that TRL accepts. Tasks are rounded up, so that each process has as many whole groups."""
    tasks += -tasks % processes
    rows = tasks * rows_a_task // processes
    micro_batch = max(size for size in range(1, min(rows, max_micro_batch) + 1) if rows % size == 0)
    return Batch(tasks, micro_batch, rows // micro_batch)


def episodes_a_step(config: StageConfig) -> int:
    profile, processes = config.profile, PartialState().num_processes
    if config.stage == WARM_START:
        return derive_batch(profile.warmstart_batch, 1, processes, 1).tasks
    group = config.phase.group_size
    return derive_batch(profile.tasks_per_step, group, processes, 1).tasks * group


def warm_start_arguments(config: StageConfig, folder: Path) -> Any:
    profile = config.profile
    batch = derive_batch(profile.warmstart_batch, 1, PartialState().num_processes, profile.micro_batch)
    ours: dict[str, Any] = {
        "lr_scheduler_type": "linear",
        "warmup_steps": int(_WARMUP_SHARE * config.steps),
        "train_sampling_strategy": "sequential",
        "max_length": None,
        "padding_free": False,
        "remove_unused_columns": False,
        "dataset_kwargs": {"skip_prepare_dataset": True},
    }
    return on_one_device(SFTConfig(**_common_arguments(config, batch, folder) | ours | _users(config)))


def phase_arguments(
    config: StageConfig, folder: Path, episode_tokens: int, backend: Mapping[str, Any], whole_batch: bool
) -> Any:
    """The tree update takes a process's `whole_batch` at once, since TRL would shuffle the groups apart."""
    phase, profile = config.phase, config.profile
    most_rows = sys.maxsize if whole_batch else profile.micro_batch
    group_rows = phase.group_size + bool(phase.imitation)
    task_rows = phase.groups_a_task * group_rows
    batch = derive_batch(profile.tasks_per_step, task_rows, PartialState().num_processes, most_rows)
    ours: dict[str, Any] = {
        "lr_scheduler_type": "constant_with_warmup" if config.trainer.get("warmup_steps") else "constant",
        "warmup_steps": 0,
        "num_generations": group_rows,
        "temperature": phase.temperature,
        "beta": phase.beta,
        "reward_weights": [reward.weight for reward in phase.rewards.by_name().values()],
        "loss_type": "dapo",
        "epsilon_high": config.trainer.get("epsilon", 0.2),
        "scale_rewards": "none",
        "multi_objective_aggregation": "sum_then_normalize",
        # A cut-off episode is scored and trained on, or running into the limit would dodge every penalty.
        "mask_truncated_completions": False,
        "max_completion_length": episode_tokens,
        "router_aux_loss_coef": 0.0,  # so that a mixture of experts has the same loss on the tree and off it
        "disable_dropout": True,
        "shuffle_dataset": False,
        **backend,
    }
    return on_one_device(GRPOConfig(**_common_arguments(config, batch, folder) | ours | _users(config)))


def check_trainer_arguments(config: StageConfig) -> None:
    """Refuse now what the trainer would refuse only once the model is loaded."""
    if not config.trainer:
        return
    is_phase, place = config.stage.is_phase, f"{config.stage}.trainer"
    if is_phase:
        check_user_arguments(config.curriculum.trainer, GRPOConfig, "trainer")
    check_user_arguments(config.trainer, GRPOConfig if is_phase else SFTConfig, place)
    try:
        settings = (
            phase_arguments(config, Path(), 1, {}, False)
            if is_phase
            else warm_start_arguments(config, Path())
        )
        optimiser_class, options = Trainer.get_optimizer_cls_and_kwargs(settings)
        optimiser = optimiser_class(torch.nn.Linear(1, 1, device=settings.device).parameters(), **options)
        warmup = settings.get_warmup_steps(settings.max_steps)
        get_scheduler(
            settings.lr_scheduler_type, optimiser, warmup, settings.max_steps, settings.lr_scheduler_kwargs
        )
    except (ValueError, TypeError, ImportError) as error:
        raise InputError(f"{place}: {error}") from error


def _users(config: StageConfig) -> dict[str, Any]:
    # We write to Weights & Biases ourselves, with the val scores and one id across resumes.
    others = [each for each in reporters(config.trainer.get("report_to")) if each not in ("wandb", "none")]
    return config.trainer | {"report_to": others or "none"}


def _common_arguments(config: StageConfig, batch: Batch, folder: Path) -> dict[str, Any]:
    profile = config.profile
    precision = resolve_precision(profile.precision)
    return {
        "output_dir": str(folder),
        # Always the full length: a cap stops the stage early, and must not change its schedule.
        "max_steps": config.steps,
        "learning_rate": config.learning_rate,
        "adam_beta2": 0.95,
        # These are the defaults, but Unsloth has others.
        "optim": "adamw_torch_fused",
        "weight_decay": 0.0,
        "torch_empty_cache_steps": None,
        "per_device_train_batch_size": batch.micro_batch,
        "gradient_accumulation_steps": batch.accumulation,
        "gradient_checkpointing": profile.gradient_checkpointing,
        "use_cpu": not has_gpu(),
        "bf16": precision == "bf16",
        "fp16": precision == "fp16",
        "seed": config.curriculum.seed,
        "save_steps": config.round_up(profile.save_steps),
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "dataloader_pin_memory": False,
        "ddp_find_unused_parameters": False,
    }
