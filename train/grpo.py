"""GRPO on logistics tasks. `accelerate launch train/grpo.py --phase 2` is `dispatchlab train --phase 2`.

A warm start imitates a teacher, since a model that can't act gives GRPO nothing to reward.
Each phase then repeats one step:

1. Draw tasks, and let the model play each one several times. Those rollouts are a group.
   With `credit: reply`, a group is several replies to one state, and a critic plays on from each.
2. Score each rollout once, by the weighted sum of the phase's rewards.
3. Give each token that the model wrote an advantage: its rollout's reward, less the group's mean.
4. Take TRL's clipped objective, which raises a token's log-prob in proportion to its advantage.
5. Follow its gradient on the token tree, where the text that rollouts share is computed once.

`step/` holds 1 to 3, and `trl_adapter/` 4 and 5. Each stage ends with greedy play on val tasks.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatchlab.runs import StageResult
from dispatchlab.train.backends.startup import check_backend, choose_profile, require_training_stack
from dispatchlab.train.planning.plan import plan_run
from dispatchlab.train.planning.request import Request, as_overrides


@dataclass(frozen=True)
class TrainResult:
    """What `train` returns: where the run and its adapter are, and how each stage scored."""

    folder: Path
    """The run folder, for `dispatchlab report` and `export`."""
    adapter: Path | None
    """That of the last stage asked for. After a dry run, it may not be there yet."""
    stages: dict[str, StageResult]
    """The steps and val scores of each finished stage, from `base` on."""


def train(
    curriculum: str | Path = "shipment",
    profile: str | Path | None = None,
    *,
    phase: str | int = "all",
    model: str | Path | None = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    tasks: str | Path | None = None,
    eval_tasks: str | Path | None = None,
    output_dir: str | Path | None = None,
    max_steps: int | None = None,
    init_from: str | Path | None = None,
    restart: bool = False,
    dry_run: bool = False,
) -> TrainResult:
    """Train up to `phase`, resuming from whatever the run folder holds. This is `dispatchlab train`.

    Args:
        curriculum: A shipped curriculum's name, or a YAML file.
        profile: A shipped profile's name, or a YAML file. By default the hardware decides.
        phase: The last stage to train: `warmstart`, a phase's number, or `all`.
        model: A Hub id or a folder, in place of the profile's model.
        settings: The flag `--set`, as a mapping such as `{"phase2.beta": 0.02}` or strings of `KEY=VALUE`.
        tasks: A file or data set to train on, in place of generated tasks.
        eval_tasks: A file or data set to validate on.
        output_dir: The run folder. The default is `runs/<curriculum>-<model>`.
        max_steps: Stops each stage after this many steps, without changing its schedule.
        init_from: `base`, or an adapter, stage or run folder, to start from in place of earlier stages.
        restart: Trains `phase` again, and moves what it replaces to the run's folder `previous`.
        dry_run: Checks everything and prints the plan, but trains nothing.

    Returns:
        The run folder, the last adapter, and the validation scores of each finished stage.

    Raises:
        ValueError: for bad input, before any weights load.
        RuntimeError: for a failure during training.
    """
    request = Request(
        curriculum=str(curriculum),
        profile=choose_profile(profile),
        overrides=as_overrides(settings, model=model),
        phase=str(phase),
        tasks=_as_text(tasks),
        eval_tasks=_as_text(eval_tasks),
        output_dir=None if output_dir is None else Path(output_dir),
        max_steps=max_steps,
        init_from=_as_text(init_from),
        restart=restart,
    )
    plan = plan_run(request)
    check_backend(plan.profile, plan.curriculum)
    require_training_stack(unsloth=plan.profile.backend == "unsloth")
    # Only now, since Unsloth must be imported before TRL.
    from dispatchlab.lm.hardware import denormals_as_zero
    from dispatchlab.train.stages.curriculum_run import CurriculumRun

    with denormals_as_zero():
        run = CurriculumRun(plan)
        run.describe(with_costs=dry_run)
        if not dry_run:
            with run.under_way():
                for stage in plan.pending:
                    run.train_and_score(stage)
    return TrainResult(plan.run.path, plan.adapter, plan.run.results())


def _as_text(path: str | Path | None) -> str | None:
    return None if path is None else str(path)


if __name__ == "__main__":
    from dispatchlab.cli import main

    main(["train", *sys.argv[1:]])
