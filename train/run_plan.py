"""Deciding what a `train` command has to do. It writes nothing and needs no model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise, takewhile
from pathlib import Path

from dispatchlab.config import PHASES, Curriculum, Profile
from dispatchlab.envs import play
from dispatchlab.errors import InputError
from dispatchlab.runs import ADAPTER_FILES, BASE, STAGES, WARM_START, RunFolder, StageConfig, find_weights
from dispatchlab.train.task_supply import TaskSupply


@dataclass(frozen=True)
class Request:
    curriculum: Curriculum
    profile: Profile
    phase: str = "all"
    tasks: str | None = None
    eval_tasks: str | None = None
    output_dir: Path | None = None
    max_steps: int | None = None
    init_from: str | None = None
    restart: bool = False


@dataclass(frozen=True)
class StagePlan:
    config: StageConfig
    start_adapter: Path | None
    adapter_to_import: Path | None
    """What `--init-from` named, until the stage has its own copy."""
    stop_step: int
    """`config.steps`, unless `--max-steps` is lower."""
    steps_done: int
    finished: bool

    @property
    def name(self) -> str:
        return self.config.stage


@dataclass(frozen=True)
class RunPlan:
    run: RunFolder
    stamp: dict[Path, int]
    supply: TaskSupply
    stages: Sequence[StagePlan]
    outdated: list[str]
    """Stages to move aside before training."""
    notes: list[str]

    @property
    def pending(self) -> list[StagePlan]:
        return [stage for stage in self.stages if not stage.finished]


def plan_run(request: Request) -> RunPlan:
    run = _run_folder(request)
    stamp = run.stamp()
    supply = TaskSupply(request.curriculum, request.profile, request.tasks, request.eval_tasks)
    asked = _asked_stages(request.phase)
    configs, notes = _chain(request, run, supply, asked)
    restart_at = _restart_point(request, run, configs, asked)
    outdated = [] if restart_at is None else list(STAGES[STAGES.index(restart_at) :])
    stages = []
    for config in configs:
        stages.append(_plan_stage(config, run, request.max_steps, fresh=config.stage in outdated))
        if config.stage != BASE and not stages[-1].finished:
            outdated = sorted({*outdated, *_descendants(config.stage, run, outdated)}, key=STAGES.index)
    for stage in stages:
        if stage.name in PHASES and not stage.finished:
            _check_rewards(stage.config, supply)
    missing = [each.name for each in stages if not each.finished and each.name not in (BASE, *asked)]
    if missing and request.phase != "all":
        notes.append(
            f"{asked[0]} builds on unfinished stages, which are trained first: {', '.join(missing)}."
        )
    return RunPlan(run, stamp, supply, stages, outdated, [*sorted(supply.notices()), *notes])


def _plan_stage(config: StageConfig, run: RunFolder, max_steps: int | None, fresh: bool) -> StagePlan:
    folder, stop_step = run.stage(config.stage), min(config.steps, max_steps or config.steps)
    result, checkpoint = (None, None) if fresh else (folder.result(), folder.last_checkpoint())
    finished = result is not None and (result.steps >= stop_step or result.ended_early is not None)
    start = to_import = None
    if config.parent not in STAGES:
        start = folder.start
        to_import = Path(str(config.init_from)) if fresh or not start.exists() else None
    elif config.parent != BASE:
        start = run.stage(config.parent).adapter
    return StagePlan(config, start, to_import, stop_step, checkpoint[0] if checkpoint else 0, finished)


def _descendants(stage: str, run: RunFolder, outdated: list[str]) -> list[str]:
    """The later stages that grew from this one's weights, and so no longer follow from it once it trains."""

    def grew_from_the_last(name: str) -> bool:
        stored = None if name in outdated else run.stage(name).config()
        return stored is None or stored.init_from is None

    return list(takewhile(grew_from_the_last, STAGES[STAGES.index(stage) + 1 :]))


def _run_folder(request: Request) -> RunFolder:
    model = re.sub(r"[^\w.-]+", "-", Path(request.profile.model).name)
    path = request.output_dir or Path("runs") / f"{request.curriculum.name}-{model}"
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, so it can't hold a run")
    return RunFolder(path)


def _asked_stages(phase: str) -> tuple[str, ...]:
    if phase == "all":
        return PHASES
    if phase == WARM_START:
        return (WARM_START,)
    if f"phase{phase}" not in PHASES:
        raise InputError(f"--phase {phase}: expected warmstart, 1, 2, 3, 4 or all")
    return (f"phase{phase}",)


def _chain(
    request: Request, run: RunFolder, supply: TaskSupply, asked: Sequence[str]
) -> tuple[list[StageConfig], list[str]]:
    """The stages that lead up to the last one asked for, in order."""
    names = list(STAGES[1 : STAGES.index(asked[-1]) + 1])
    first, origin = _origin(request, run, names, asked[0])
    names, notes = names[names.index(first) :], []
    shared = StageConfig(
        stage=BASE,
        curriculum=request.curriculum,
        profile=request.profile,
        tasks=supply.tasks and supply.tasks.fingerprint,
        eval_tasks=supply.eval_tasks and supply.eval_tasks.fingerprint,
    )
    if first == WARM_START:
        if not shared.model_copy(update={"stage": WARM_START}).steps:
            notes.append("The warm start is left out: it has no steps.")
        elif not any(each.environment.teacher(each.task) for each in supply.stream(WARM_START).sample()):
            notes.append("The warm start is left out: no training task has a plan to imitate.")
    chain = [
        shared.model_copy(update={"stage": name, "parent": parent} | (origin if name == first else {}))
        for parent, name in pairwise((BASE, *names[bool(notes) :]))
    ]
    return [shared, *chain], notes


def _origin(
    request: Request, run: RunFolder, names: list[str], first_asked: str
) -> tuple[str, dict[str, str]]:
    """The chain's first stage, and what `--init-from` chose for it in this command or an earlier one."""
    if request.init_from == BASE:
        return first_asked, {"parent": BASE, "init_from": BASE}
    if request.init_from is not None:
        this_run = Path(request.init_from).resolve() == run.path.resolve()
        adapter = Path(find_weights(request.init_from, before=first_asked if this_run else None)).resolve()
        if not (adapter / ADAPTER_FILES[1]).is_file():
            raise InputError(
                f"--init-from {request.init_from}: no adapter is there. Name a whole model with --model."
            )
        digest = sha256((adapter / ADAPTER_FILES[1]).read_bytes()).hexdigest()
        return first_asked, {"parent": f"the adapter {digest[:16]}", "init_from": str(adapter)}
    for name in reversed(names[: names.index(first_asked)] if request.restart else names):
        stored = run.stage(name).config()
        if stored and stored.init_from:
            return name, {"parent": stored.parent, "init_from": stored.init_from}
    return WARM_START, {}


def _restart_point(
    request: Request, run: RunFolder, configs: list[StageConfig], asked: Sequence[str]
) -> str | None:
    """The first stage that `--restart` redoes. Without the flag, a stage with other settings is refused."""
    if request.restart and request.phase == "all" and request.init_from is None:
        return BASE
    for config in configs:
        if request.restart and config.stage == asked[0]:
            return config.stage
        folder = run.stage(config.stage)
        stored = folder.config()
        if stored and (changes := config.changes_since(stored)):
            if request.restart:
                return config.stage
            raise InputError(
                f"{folder.path}: was started with other settings: {'; '.join(changes[:3])}. "
                "Choose another --output-dir, or move it aside with --restart."
            )
    return None


def _check_rewards(config: StageConfig, supply: TaskSupply) -> None:
    rewards = config.curriculum.phase(config.stage).rewards
    kinds = {(each.environment.name, each.mode): each for each in supply.stream(config.stage).sample()}
    for problem in kinds.values():
        applying = rewards(play([problem], problem.environment.policies["idle"])[0])
        if not any(rewards.by_name()[name].weight for name in applying):
            raise InputError(
                f"curriculum {config.curriculum.name}: {config.stage}.rewards: "
                f"none with a weight above 0 applies to {problem.environment.name}"
            )
