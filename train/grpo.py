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
    """Train up to `phase`, going on from wherever the run folder stands, and return the results.

    Each argument is the flag of `dispatchlab train` with that name. `settings` is `--set`: a mapping such as
    `{"phase2.beta": 0.02}`, or strings of `KEY=VALUE`.

    Bad input raises a `ValueError` before any weights load, and a failure in training a `RuntimeError`.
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
