"""The last checks before training: those that need TRL or PEFT, but no weights."""

from pathlib import Path
from typing import Any

from dispatchlab.errors import InputError
from dispatchlab.lm.adapter_loading import with_adapter
from dispatchlab.lm.loading import PretrainedModel, adapter_config
from dispatchlab.lm.lora import check_lora
from dispatchlab.lm.stored_model import template_warning
from dispatchlab.runs import check_checkpoint
from dispatchlab.stage import WARM_START
from dispatchlab.train.planning.plan import RunPlan, StagePlan
from dispatchlab.train.trl_adapter.arguments import check_trainer_arguments


def check_plan(plan: RunPlan, model: PretrainedModel) -> None:
    """Find damage and mismatches now, and not after earlier stages have trained or later ones have moved."""
    base = plan.stages[0].config
    for stage in (WARM_START, *plan.curriculum.phases):
        check_trainer_arguments(base.model_copy(update={"stage": stage}))
    if plan.curriculum.lora:
        check_lora(base.lora, model.skeleton())
    pending = [each.stage.name for each in plan.pending]
    for each in plan.pending:
        if each.steps_done and (checkpoint := plan.run.stage(each.stage).last_checkpoint()):
            check_checkpoint(checkpoint[1])
            adapter_config(checkpoint[1])
        if each.start_adapter and each.config.parent not in pending:
            adapter_config(each.start_adapter)
        if each.adapter_to_import:
            _check_import(each.adapter_to_import, each, plan)
            with_adapter(model.skeleton(), each.adapter_to_import)


def template_warnings(plan: RunPlan, model: PretrainedModel) -> list[str]:
    """Of the weights that training goes on from."""
    adapters: list[Path | None] = []
    for each in plan.pending:
        checkpoint = plan.run.stage(each.stage).last_checkpoint() if each.steps_done else None
        adapters.append(checkpoint[1] if checkpoint else each.adapter_to_import or each.start_adapter)
    stored = [each for each in adapters if each and each.is_dir()]
    return [warning for each in stored[:1] if (warning := template_warning(each, model.chat))]


def _check_import(path: Path, stage: StagePlan, plan: RunPlan) -> None:
    config, rank, model = adapter_config(path), plan.profile.lora_rank, plan.profile.model
    if config is None:
        raise InputError(f"--init-from {path}: no adapter is there")
    if Path(trained_on := config.base_model_name_or_path).name != Path(model).name:
        raise InputError(
            f"--init-from {path}: the adapter belongs to {trained_on}, not {model}; give --model"
        )
    if getattr(config, "r", rank) != rank:
        raise InputError(f"--init-from {path}: the adapter's rank is {config.r}, but lora_rank is {rank}")
    for key, wanted in plan.curriculum.lora.items():
        if key not in ("init_lora_weights", "inference_mode") and not _agrees(
            getattr(config, key, None), wanted
        ):
            raise InputError(
                f"--init-from {path}: the adapter was made with another lora.{key}, and would keep it"
            )
    if any(
        path.is_relative_to(plan.run.stage(each).path.resolve()) for each in (stage.stage, *plan.outdated)
    ):
        raise InputError(f"--init-from {path}: this command redoes that stage; choose another --output-dir")


def _agrees(stored: Any, wanted: Any) -> bool:
    if wanted == "all-linear":  # PEFT stores the layers that this stood for
        return True
    return bool(
        set(stored) == set(wanted)
        if isinstance(stored, set) and isinstance(wanted, list)
        else stored == wanted
    )
