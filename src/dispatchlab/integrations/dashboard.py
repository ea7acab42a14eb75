"""The Weights & Biases workspace. A run there is one stage."""

from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
from wandb_workspaces import workspaces

from dispatchlab.envs import Fault
from dispatchlab.errors import InputError
from dispatchlab.rewards import ALL_REWARDS

STEP = "train/global_step"


def build_workspace(entity: str, project: str) -> Any:
    def lines(*keys: str) -> list[Any]:
        return [panels.LinePlot(title=key, x=STEP, y=[f"train/{key}"]) for key in keys]

    rewards = list(ALL_REWARDS.by_name())
    by_kind = panels.LinePlot(title="score by task", x=STEP, metric_regex=r"^train/[^/]+/[^/]+/score$")
    sections = {
        "Val": [
            *(panels.BarPlot(title=f"val {key}", metrics=[f"val/{key}"]) for key in ("score", *rewards)),
            panels.WeavePanelSummaryTable(table_name="val/transcripts"),
        ],
        "Rewards": [*lines("score", "reward", *(f"rewards/{name}/mean" for name in rewards)), by_kind],
        "Penalties": lines(*(f"faults/{fault}" for fault in Fault)),
        "Health": lines("tied_groups", "entropy", "grad_norm", "loss", "completions/mean_length"),
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="dispatchlab",
        sections=[
            workspaces.Section(name=name, panels=each, is_open=True) for name, each in sections.items()
        ],
    )


def save_workspace(entity: str | None, project: str) -> str:
    """Return its address."""
    try:
        if not wandb.login(prompt=False, verify=False):
            raise InputError("not logged in to Weights & Biases; run `wandb login`, or set WANDB_API_KEY")
        entity = entity or wandb.Api().default_entity
        return str(build_workspace(str(entity), project).save().url)
    except (wandb.Error, OSError) as error:
        raise InputError(f"the workspace can't be saved in {entity}/{project}: {error}") from error
