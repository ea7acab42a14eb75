"""The Weights & Biases workspace. A run there is one stage."""

from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
from wandb_workspaces import workspaces

from dispatchlab.config import Curriculum
from dispatchlab.envs import Fault
from dispatchlab.envs.base import own_faults
from dispatchlab.errors import InputError
from dispatchlab.rewards import ALL_REWARDS

STEP = "train/global_step"


def build_workspace(entity: str, project: str, curriculum: Curriculum) -> Any:
    def lines(*keys: str) -> list[Any]:
        return [panels.LinePlot(title=key, x=STEP, y=[f"train/{key}"]) for key in keys]

    rewards = [*ALL_REWARDS.by_name(), *curriculum.own_rewards.own]
    own = (fault for source in curriculum.training_sources for fault in own_faults(source.environment))
    faults = dict.fromkeys([*Fault, *own])
    has_val_steps = any(phase.val_steps for phase in curriculum.phases.values())
    by_kind = panels.LinePlot(title="score by task", x=STEP, metric_regex=r"^train/[^/]+/[^/]+/score$")
    by_reply = [
        panels.LinePlot(title=f"{key} by kind of reply", x=STEP, metric_regex=rf"^train/replies/[^/]+/{key}$")
        for key in ("entropy", "tied_groups")
    ]
    sections = {
        "Val": [
            *(panels.BarPlot(title=f"val {key}", metrics=[f"val/{key}"]) for key in ("score", *rewards)),
            panels.WeavePanelSummaryTable(table_name="val/transcripts"),
            *(lines("val/score", "val/reward") if has_val_steps else ()),
        ],
        "Rewards": [
            *lines("score", "episodes/score", "reward", *(f"rewards/{name}/mean" for name in rewards)),
            by_kind,
        ],
        "Penalties": lines(*(f"faults/{fault}" for fault in faults)),
        "Exploration": [*lines("reply_entropy", "episodes/did_nothing"), *by_reply],
        "Health": lines("tied_groups", "cut_off", "entropy", "grad_norm", "loss", "completions/mean_length"),
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="dispatchlab",
        sections=[
            workspaces.Section(name=name, panels=each, is_open=True) for name, each in sections.items()
        ],
    )


def save_workspace(entity: str | None, project: str, curriculum: Curriculum) -> str:
    """Return its address."""
    try:
        if not wandb.login(prompt=False, verify=False):
            raise InputError("not logged in to Weights & Biases; run `wandb login`, or set WANDB_API_KEY")
        entity = entity or wandb.Api().default_entity
        return str(build_workspace(str(entity), project, curriculum).save().url)
    except (wandb.Error, OSError) as error:
        raise InputError(f"the workspace can't be saved in {entity}/{project}: {error}") from error
