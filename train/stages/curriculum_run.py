"""Carrying out a plan, one stage after another."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from statistics import fmean
from time import monotonic

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, release_memory

from dispatchlab.envs import Problem
from dispatchlab.errors import InputError, TrainingError
from dispatchlab.lm.calibration import Calibration, calibrate, example_tokens
from dispatchlab.lm.hardware import has_gpu
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.runs import StageResult
from dispatchlab.stage import BASE, WARM_START
from dispatchlab.train.backends.plain import backend_class, describe_backend
from dispatchlab.train.planning.plan import RunPlan, StagePlan
from dispatchlab.train.planning.teacher import Teacher
from dispatchlab.train.stages.checks import check_plan, template_warnings
from dispatchlab.train.stages.closing import closing_lines
from dispatchlab.train.stages.display import Display
from dispatchlab.train.stages.metrics_log import MetricsLog
from dispatchlab.train.stages.stage_run import PhaseTasks, StageRun
from dispatchlab.train.stages.time_left import RunClock, last_val_seconds
from dispatchlab.train.stages.timing import timing_of
from dispatchlab.train.stages.validation import ValSet
from dispatchlab.train.stages.wandb_log import WandbLog
from dispatchlab.train.stages.warm_start import example
from dispatchlab.train.trl_adapter.arguments import episodes_a_step, phase_arguments
from dispatchlab.train.trl_adapter.tree_trainer import tree_obstacle

_MEASURED_TASKS = 24
_SECONDS_TO_WAIT = 7200
"""Processes wait for the slowest one's sampling or val. NCCL by itself would give up after ten minutes."""


class CurriculumRun:
    """Making one checks the plan against the model and the libraries, but loads and writes nothing."""

    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._state = PartialState(cpu=not has_gpu(), timeout=_longest_wait(plan))
        self._display = Display(quiet=not self._state.is_main_process)
        self._wandb = WandbLog(plan.trial, self._display.say)
        self._clock = RunClock(plan.pending, last_val_seconds(plan))
        if not plan.pending:
            return
        self._base = PretrainedModel.open(plan.profile.model, plan.profile.thinking)
        check_plan(plan, self._base)
        # A teacher of the user's choice may write longer replies than the environment's own.
        self._examples = plan.teacher.sample() if plan.curriculum.warmstart.teacher else []
        self._calibrations: dict[Hashable, Calibration] = {}
        self._val = self._val_sets(plan.supply.val())
        self._materials = {each.stage: self._material(each) for each in plan.pending}
        budgets = [
            each.calibration.budget for each in self._materials.values() if isinstance(each, PhaseTasks)
        ]
        longest = max((each.episode for each in budgets), default=0)
        most = max((episodes_a_step(each.config) for each in plan.pending if each.stage.is_phase), default=0)
        self._backend = backend_class(plan.profile)(
            self._base, plan.profile, plan.stages[0].config.lora, longest, most // self._state.num_processes
        )
        self._backend.prepare()

    def describe(self, with_costs: bool) -> None:
        plan, say = self._plan, self._display.say
        for note in plan.notes:
            say(note)
        if not plan.pending:
            say(f"{plan.run.path} already holds all that was asked for. Use --restart to begin again.")
            return
        for note in (*self._base.notes, *template_warnings(plan, self._base)):
            say(note)
        say(
            f"Training {plan.profile.model} {describe_backend(plan.profile)} on the curriculum "
            f"{plan.curriculum.name}, in {plan.run.path}"
        )
        for each in plan.stages[1:]:
            say(f"  {each.stage}: {self._describe_stage(each, with_costs)}")
        if plan.outdated:
            moved = ", ".join(map(str, plan.outdated))
            say(f"Out of date, and so moved to {plan.run.path / 'previous'}: {moved}")
        if self._state.num_processes == 1 and torch.cuda.device_count() > 1:
            say("Using one GPU. For all of them, run accelerate launch --multi_gpu train/grpo.py")
        if with_costs:
            say("That was a dry run. To train, repeat this command without --dry-run.")

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Holds the run folder while the stages train, and shows the results at the end."""
        plan = self._plan
        try:
            with self._holding_the_folder() if plan.pending else nullcontext(), self._wandb:
                yield
        except OSError as error:
            raise TrainingError(
                f"{error}. The last whole checkpoint in {plan.run.path} is unharmed."
            ) from error
        self._display.results(plan.run.results())
        for line in closing_lines(plan) if self._state.is_main_process else ():
            self._display.say(line)

    def stage_run(self, stage: StagePlan) -> StageRun:
        return StageRun(
            stage, self._plan.run, self._backend, self._display, self._clock, self._materials[stage.stage]
        )

    def train_and_score(self, stage: StagePlan) -> None:
        run, log = self.stage_run(stage), None
        run.begin()
        if self._state.is_main_process and stage.stage != BASE:
            self._wandb.begin(run.folder, stage.config)
            log = MetricsLog(run.folder, stage.steps_done, self._wandb)
        steps, advice = (0, None) if stage.stage == BASE else run.train(log)
        val_began = monotonic()
        results = run.validate(self._val)
        val_seconds = monotonic() - val_began
        self._clock.scored(stage.stage, val_seconds)
        release_memory()
        if self._state.is_main_process:
            scores = run.keep(self._val, results)
            self._wandb.end(steps, scores, results)
            result = StageResult(steps=steps, val=scores, ended_early=advice)
            run.folder.finish(result, timing_of(stage.config.profile, val_seconds))
        self._state.wait_for_everyone()

    @contextmanager
    def _holding_the_folder(self) -> Iterator[None]:
        plan, state = self._plan, self._state
        state.wait_for_everyone()  # every process has read the folder before one changes it
        with ExitStack() as held:
            if state.is_main_process:
                held.enter_context(plan.run.locked(plan.stamp))
                plan.run.move_aside(plan.outdated)
            state.wait_for_everyone()
            # The first process alone writes the checkpoints, and all of them read those.
            if not all(gather_object([plan.run.lock.exists()])):
                raise InputError(
                    f"{plan.run.path}: not every machine sees it; put --output-dir on a shared file system"
                )
            yield

    def _calibrate(self, problems: Sequence[Problem]) -> Calibration:
        """Once for each set of problems, since phases often train on the same kinds."""
        key = tuple(
            (each.environment.name, each.task.id, each.mode, repr(each.environment.rules))
            for each in problems
        )
        if key not in self._calibrations:
            limits = self._plan.curriculum.max_reply_tokens, self._plan.curriculum.max_episode_tokens
            self._calibrations[key] = calibrate(problems, self._base, *limits, more_examples=self._examples)
        return self._calibrations[key]

    def _val_sets(self, problems: Mapping[str, list[Problem]]) -> dict[str, ValSet]:
        return {label: ValSet(each, self._calibrate(each)) for label, each in problems.items()}

    def _material(self, stage: StagePlan) -> Teacher | PhaseTasks | None:
        if stage.stage == BASE:
            return None
        stream = self._plan.supply.stream(stage.stage)
        calibration = self._calibrate(stream.sample())  # it also refuses a warm start that is too long
        if stage.stage == WARM_START:
            return self._plan.teacher
        val = self._val_sets(self._plan.supply.val(stage.stage)) if stage.config.phase.val_steps else {}
        return PhaseTasks(stream, calibration, val)

    def _describe_stage(self, stage: StagePlan, with_cost: bool) -> str:
        if stage.finished:
            return "finished"
        text = "1 step" if stage.stop_step == 1 else f"{stage.stop_step} steps"
        if stage.stop_step < stage.config.steps:
            text = f"{stage.stop_step} of {stage.config.steps} steps"
        if stage.steps_done:
            text += f", {stage.steps_done} done"
        if with_cost:
            text += f"; {self._cost(stage)}"
        if stage.stage.is_phase and stage.config.trainer and stage.config.profile.update == "tree":
            settings = phase_arguments(
                stage.config, self._plan.run.path, 1, self._backend.phase_arguments(), True
            )
            if obstacle := tree_obstacle(settings):
                text += f"; with flat updates, since the token tree can't compute {obstacle} exactly"
        return text

    def _cost(self, stage: StagePlan) -> str:
        """Of the steps that are left, if the model's replies are as long as the teacher's."""
        batches = max(0, stage.stop_step - stage.steps_done) // stage.config.iterations
        episodes, material = batches * episodes_a_step(stage.config), self._materials[stage.stage]
        indices = range(min(episodes, _MEASURED_TASKS) or 1)
        if isinstance(material, PhaseTasks):
            examples = [
                chat for index in indices for chat in example_tokens(material.stream[index], self._base)
            ]
            if stage.config.phase.credit == "reply":
                replies = episodes * stage.config.phase.states
                shown = sum(len(each.reply_starts) for each in examples)
                written = replies * sum(sum(each.written) for each in examples) / shown
                return f"{replies:,} replies, about {written:,.0f} tokens, and more at states that tie"
        else:
            examples = [
                example(self._base.chat, stage.config, self._plan.teacher, index) for index in indices
            ]
        tokens = episodes * fmean(len(each.ids) for each in examples)
        written = episodes * fmean(sum(each.written) for each in examples)
        return f"{episodes:,} episodes, about {tokens:,.0f} tokens, {written:,.0f} of them in replies"


def _longest_wait(plan: RunPlan) -> timedelta:
    """The processes' group is made before any trainer, whose `ddp_timeout` would come too late."""
    given = [each.config.trainer.get("ddp_timeout") for each in plan.stages]
    return timedelta(seconds=max((each for each in given if isinstance(each, int)), default=_SECONDS_TO_WAIT))
