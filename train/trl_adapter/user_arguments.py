"""Checking a recipe's `trainer:` block against TRL's own arguments."""

from collections.abc import Mapping
from dataclasses import fields
from fnmatch import fnmatch
from typing import Any

from pydantic import TypeAdapter, ValidationError
from transformers.integrations.integration_utils import get_available_reporting_integrations
from trl import GRPOConfig

from dispatchlab.errors import InputError, first_problem, unknown

_OURS = {
    "it is a key of the phase or the warm start itself": ("learning_rate beta temperature"),
    "the stage's `steps` set its length": ("max_steps num_train_epochs"),
    "the phase's `group_size` sets it": ("num_generations*"),
    "each reward has its own `weight`, and their sum is what a group compares": (
        "reward_weights multi_objective_aggregation"
    ),
    "the batch follows from `tasks_per_step`, `warmstart_batch` and `micro_batch`": (
        "per_device_* gradient_accumulation_steps generation_batch_size steps_per_generation "
        "auto_find_batch_size"
    ),
    "the profile sets it, with `precision` or `gradient_checkpointing`": (
        "bf16* fp16* use_cpu gradient_checkpointing* cast_lm_head_to_fp32"
    ),
    "the curriculum's `seed` sets it": ("seed data_seed"),
    "`max_reply_tokens` and `max_episode_tokens` set the limits": (
        "max_completion_length max_length truncation_mode"
    ),
    "we sample from the model's own distribution, or the loss would not match the samples": (
        "top_p top_k min_p repetition_penalty generation_kwargs cache_implementation use_cache "
        "disable_dropout *transformers_continuous_batching* use_transformers_paged "
        "ds3_gather_for_generation"
    ),
    "the profile's `sampler` and `vllm_memory` run vLLM": ("use_vllm vllm_*"),
    "a cut-off episode must count, or running into the limit would dodge every penalty": (
        "mask_truncated_completions"
    ),
    "the run folder holds the checkpoints that a resume needs; see --output-dir and --save-steps": (
        "output_dir save_* resume_from_checkpoint ignore_data_skip restore_callback_* enable_jit_checkpoint"
    ),
    "val is played as whole episodes; see `val_steps`": (
        "eval_* do_* load_best_model_at_end metric_for_best_model greater_is_better prediction_loss_only "
        "include_for_metrics batch_eval_metrics"
    ),
    "every step is logged, to metrics.jsonl and the terminal, and val keeps the transcripts": (
        "logging_* disable_tqdm log_completions* log_unique_prompts log_multimodal num_completions_to_print"
    ),
    "`dispatchlab export --push` uploads a model": ("push_to_hub hub_*"),
    "tasks are made in a fixed order, so that a resume is exact": (
        "shuffle_dataset train_sampling_strategy dataloader_* accelerator_config dataset_* "
        "remove_unused_columns"
    ),
    "we load the model and render its episodes": (
        "model_init_kwargs trust_remote_code chat_template_* eos_token pad_token pad_to_multiple_of "
        "packing* padding_free *_only_loss label_names max_tool_calling_iterations"
    ),
    "the KL's reference is the adapter that the phase began with": ("sync_ref_model ref_model_*"),
    "it would replace the forward pass or split the model, and each process needs the whole of both": (
        "use_liger_kernel liger_* torch_compile* fsdp* deepspeed parallelism_config "
        "ddp_find_unused_parameters ddp_static_graph router_aux_loss_coef"
    ),
}
"""The reason why we must own an argument, and the patterns of those that it holds for."""
_GRPO_CHOICES = {
    "loss_type": ("dapo", "grpo", "dr_grpo", "bnpo", "cispo", "sapo", "luspo", "vespo"),
    "importance_sampling_level": ("token", "sequence"),
    "scale_rewards": ("none", "group", "batch", True, False),
}
"""TRL would find a wrong one only in the first step."""
_ONLY_FOR_IMITATION = {
    "neftune_noise_alpha": "its noise would make the sampler and the trainer disagree",
    "label_smoothing_factor": "GRPO's loss has no labels to smooth",
}
_NO_SCHEDULE = ("reduce_lr_on_plateau", "greedy")


def check_user_arguments(arguments: Mapping[str, Any], config_class: Any, place: str) -> None:
    known = [each.name for each in fields(config_class) if each.init]
    for key, value in arguments.items():
        if key not in known:
            raise InputError(f"{place}: {unknown('key', key, known)}")
        for reason, patterns in _OURS.items():
            if any(fnmatch(key, pattern) for pattern in patterns.split()):
                raise InputError(f"{place}.{key}: can't be set here, since {reason}")
        if problem := _problem_with(key, value, config_class):
            raise InputError(f"{place}.{key}: {problem}")


def _problem_with(key: str, value: Any, config_class: Any) -> str | None:
    if config_class is GRPOConfig and key in _GRPO_CHOICES:
        choices = _GRPO_CHOICES[key]
        return None if value in choices else unknown("value", str(value), map(str, choices))
    if config_class is GRPOConfig and key in _ONLY_FOR_IMITATION:
        return _ONLY_FOR_IMITATION[key]
    if config_class is not GRPOConfig and key in ("loss_type", "activation_offloading"):
        return "can't be set for the warm start, whose loss and forward pass are ours"
    if key.startswith("epsilon") and isinstance(value, int | float) and value < 0:
        return f"must be at least 0, not {value}"
    if key == "num_iterations" and not (type(value) is int and value > 0):
        return f"must be a whole number above 0, not {value!r}"
    if key == "lr_scheduler_type" and value in _NO_SCHEDULE:
        return f"{value} follows an evaluation loss, and there is none"
    if key == "report_to":
        installed = ["none", *get_available_reporting_integrations()]
        missing = [each for each in reporters(value) if each not in installed]
        return unknown("installed reporter", str(missing[0]), installed) if missing else None
    declared: Any = next(each for each in fields(config_class) if each.name == key)
    if (allowed := declared.metadata.get("choices")) and value not in list(allowed):
        return unknown("value", str(value), map(str, allowed))
    try:
        TypeAdapter(declared.type).validate_python(value, strict=True)
    except ValidationError as error:
        return first_problem(error)
    return None


def reporters(report_to: Any) -> list[Any]:
    return list(report_to) if isinstance(report_to, list) else [report_to or "none"]
