"""The trainer settings that users don't set: those derived from the profile, and those that are fixed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate import PartialState

from dispatchlab.lm.hardware import has_gpu, resolve_precision
from dispatchlab.runs import WARM_START, StageConfig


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
    group = config.curriculum.phase(config.stage).group_size
    return derive_batch(profile.tasks_per_step, group, processes, 1).tasks * group


def common_arguments(config: StageConfig, batch: Batch, folder: Path) -> dict[str, Any]:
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
        "save_steps": profile.save_steps,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "report_to": "none",
        "disable_tqdm": True,
        "dataloader_pin_memory": False,
        "ddp_find_unused_parameters": False,
    }
