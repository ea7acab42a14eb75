"""Deciding which stages a `train` command has to train, and from where."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise, takewhile
from pathlib import Path

from dispatchlab.adapters import ADAPTER_FILES, model_digest
from dispatchlab.config import Curriculum, Profile
from dispatchlab.errors import InputError
from dispatchlab.runs import BEST, RunFolder, find_weights
from dispatchlab.stage import BASE, WARM_START, Stage
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.planning.checks import check_menus, check_rewards, check_teacher, check_transcripts
from dispatchlab.train.planning.recipe import Recipe
from dispatchlab.train.planning.request import Request
from dispatchlab.train.planning.sweep import Trial
from dispatchlab.train.planning.task_supply import TaskSupply
from dispatchlab.train.planning.teacher import FileTeacher, PolicyTeacher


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
    def stage(self) -> Stage:
        return self.config.stage


@dataclass(frozen=True)
class RunPlan:
    run: RunFolder
    stamp: dict[Path, int]
    supply: TaskSupply
    teacher: PolicyTeacher | FileTeacher
    stages: Sequence[StagePlan]
    outdated: list[Stage]
    """Stages to move aside before training."""
    notes: list[str]
    trial: Trial | None

    @property
    def curriculum(self) -> Curriculum:
        return self.stages[0].config.curriculum

    @property
    def profile(self) -> Profile:
        return self.stages[0].config.profile

    @property
    def pending(self) -> list[StagePlan]:
        return [each for each in self.stages if not each.finished]

    @property
    def adapter(self) -> Path | None:
        last = self.stages[-1].stage
        return None if last == BASE else self.run.stage(last).adapter


def plan_run(request: Request) -> RunPlan:
    recipe, trial = Recipe.load(request), Trial.from_environment()
    run = _run_folder(request.output_dir or Path("runs") / recipe.folder_name, trial)
    stamp = run.stamp()
    recipe = recipe.as_stored_in(run, request)
    curriculum = recipe.curriculum
    asked = _asked_stages(request.phase, curriculum)
    for reward in curriculum.own_rewards.own.values():
        reward.load()
    supply = TaskSupply(curriculum, recipe.profile, request.tasks, request.eval_tasks)
    notes = [*recipe.notes, *supply.notes()]
    teacher: PolicyTeacher | FileTeacher
    if file := curriculum.warmstart.teacher_file:
        teacher = FileTeacher(Path(file), curriculum.seed, curriculum.warmstart.replies)
        notes += check_transcripts(teacher, supply, curriculum)
    else:
        teacher = PolicyTeacher(
            supply.stream(WARM_START), curriculum.warmstart.teacher, curriculum.warmstart.replies
        )
    base = StageConfig(
        stage=BASE,
        curriculum=curriculum,
        profile=recipe.profile,
        model_digest=model_digest(recipe.profile.model),
        tasks=supply.tasks and supply.tasks.fingerprint,
        eval_tasks=supply.eval_tasks and supply.eval_tasks.fingerprint,
        transcripts=teacher.fingerprint if isinstance(teacher, FileTeacher) else None,
    )
    configs, left_out = _chain(request, run, base, teacher, asked)
    stages, outdated = _plan_stages(
        configs, run, _restart_point(request, run, configs, asked), request.max_steps
    )
    pending = [each for each in stages if not each.finished]
    for each in pending:
        if each.stage == WARM_START and isinstance(teacher, PolicyTeacher):
            check_teacher(each.config, supply)
        if each.stage.is_phase:
            check_menus(each.config, supply)
            check_rewards(each.config, supply)
    missing = [each.stage.name for each in pending if each.stage not in (BASE, *asked)]
    if missing and request.phase != "all":
        notes.append(
            f"{asked[0]} builds on unfinished stages, which are trained first: {', '.join(missing)}."
        )
    return RunPlan(run, stamp, supply, teacher, stages, outdated, [*notes, *left_out], trial)


def _run_folder(path: Path, trial: Trial | None) -> RunFolder:
    if trial:
        path = trial.folder(path)
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, so it can't hold a run")
    return RunFolder(path)


def _asked_stages(phase: str, curriculum: Curriculum) -> list[Stage]:
    phases = list(curriculum.phases)
    choices = {WARM_START.name: [WARM_START]}
    choices |= {str(number): [stage] for number, stage in enumerate(phases, start=1)}
    if phase == "all":
        return phases
    if phase not in choices:
        raise InputError(f"--phase {phase}: expected {', '.join(choices)} or all")
    return choices[phase]


def _chain(
    request: Request,
    run: RunFolder,
    base: StageConfig,
    teacher: PolicyTeacher | FileTeacher,
    asked: Sequence[Stage],
) -> tuple[list[StageConfig], list[str]]:
    """The stages that lead up to the last one asked for, in order. And why any is left out."""
    stages = [each for each in (WARM_START, *base.curriculum.phases) if each <= asked[-1]]
    first, origin = _origin(request, run, stages, asked[0])
    stages, notes = stages[stages.index(first) :], []
    if first == WARM_START:
        if not base.model_copy(update={"stage": WARM_START}).steps:
            notes.append("The warm start is left out: it has no steps.")
        elif isinstance(teacher, PolicyTeacher) and not teacher.has_a_plan():
            notes.append("The warm start is left out: no training task has a plan to imitate.")
    if notes:
        stages.remove(WARM_START)
    chain = [
        base.model_copy(update={"stage": stage, "parent": parent.name} | (origin if stage == first else {}))
        for parent, stage in pairwise((BASE, *stages))
    ]
    return [base, *chain], notes


def _origin(
    request: Request, run: RunFolder, stages: list[Stage], first_asked: Stage
) -> tuple[Stage, dict[str, str]]:
    """The chain's first stage, and what `--init-from` chose for it in this command or an earlier one."""
    if request.init_from == BASE.name:
        return first_asked, {"parent": BASE.name, "init_from": BASE.name}
    if request.init_from is not None:
        this_run = Path(request.init_from).resolve() in (run.path.resolve(), run.path.resolve() / BEST)
        adapter = Path(find_weights(request.init_from, before=first_asked if this_run else None)).resolve()
        if not (adapter / ADAPTER_FILES[1]).is_file():
            raise InputError(
                f"--init-from {request.init_from}: no adapter is there. Name a whole model with --model."
            )
        digest = sha256((adapter / ADAPTER_FILES[1]).read_bytes()).hexdigest()
        return first_asked, {"parent": f"the adapter {digest[:16]}", "init_from": str(adapter)}
    for stage in reversed(stages[: stages.index(first_asked)] if request.restart else stages):
        stored = run.stage(stage).config()
        if stored and stored.init_from:
            return stage, {"parent": stored.parent, "init_from": stored.init_from}
    return WARM_START, {}


def _restart_point(
    request: Request, run: RunFolder, configs: list[StageConfig], asked: Sequence[Stage]
) -> Stage | None:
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


def _plan_stages(
    configs: list[StageConfig], run: RunFolder, restart_at: Stage | None, max_steps: int | None
) -> tuple[list[StagePlan], list[Stage]]:
    """Each stage's plan, and the stored stages that go out of date."""
    outdated = {each for each in run.stages() if restart_at is not None and each >= restart_at}
    stages = []
    for config in configs:
        stages.append(_plan_stage(config, run, max_steps, fresh=config.stage in outdated))
        if config.stage != BASE and not stages[-1].finished:
            outdated |= {*_descendants(config.stage, run, outdated)}
    return stages, sorted(outdated)


def _plan_stage(config: StageConfig, run: RunFolder, max_steps: int | None, fresh: bool) -> StagePlan:
    folder = run.stage(config.stage)
    stop_step = min(config.steps, config.round_up(max_steps or config.steps))
    result, checkpoint = (None, None) if fresh else (folder.result(), folder.last_checkpoint())
    finished = result is not None and (result.steps >= stop_step or result.ended_early is not None)
    start = to_import = None
    if (parent := Stage.named(config.parent)) is None:
        start = folder.start
        to_import = Path(str(config.init_from)) if fresh or not start.exists() else None
    elif parent != BASE:
        start = run.stage(parent).adapter
    return StagePlan(config, start, to_import, stop_step, checkpoint[0] if checkpoint else 0, finished)


def _descendants(stage: Stage, run: RunFolder, outdated: set[Stage]) -> list[Stage]:
    """The later stages that grew from this one's weights, and so no longer follow from it once it trains."""

    def grew_from_the_last(later: Stage) -> bool:
        stored = None if later in outdated else run.stage(later).config()
        return stored is None or stored.init_from is None

    return list(takewhile(grew_from_the_last, (each for each in run.stages() if each > stage)))
