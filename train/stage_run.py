"""Running one stage: train it, keep its adapter, and score that adapter on val."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object, release_memory
from transformers import PrinterCallback, TrainerState

from dispatchlab.config import PHASES
from dispatchlab.envs import Problem
from dispatchlab.envs.task_files import save_tasks
from dispatchlab.errors import TrainingError
from dispatchlab.evaluation import Evaluation, evaluate
from dispatchlab.files import write_jsonl, write_text
from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.policy import model_policy
from dispatchlab.runs import BASE, WARM_START, RunFolder, StageFolder, StageResult, ValScore, copy_adapter
from dispatchlab.train import trl_compat
from dispatchlab.train.backend import Backend
from dispatchlab.train.display import Display
from dispatchlab.train.grpo_phase import phase_trainer, tie_advice
from dispatchlab.train.memory import Work, explaining_memory
from dispatchlab.train.metrics_log import MetricsLog
from dispatchlab.train.run_plan import StagePlan
from dispatchlab.train.steward import Steward
from dispatchlab.train.task_supply import Stream
from dispatchlab.train.warm_start import warm_start_trainer


@dataclass(frozen=True)
class ValSet:
    problems: Sequence[Problem]
    calibration: Calibration


@dataclass(frozen=True)
class StageRun:
    plan: StagePlan
    folder: StageFolder
    backend: Backend
    display: Display

    def build_trainer(self, stream: Stream, calibration: Calibration) -> Any:
        config, backend, folder = self.plan.config, self.backend, self.folder.path
        trl_compat.prepare_trl()
        if config.profile.sampler == "vllm":
            trl_compat.use_lasting_vllm()
        with explaining_memory(Work.LOADING, config.profile):
            model = backend.load_for_training(self.plan.start_adapter, config.curriculum.seed)
            with trl_compat.keeping_adapter_precision(model):
                if config.stage == WARM_START:
                    return warm_start_trainer(model, backend.base.chat, config, stream, folder)
                methods = backend.methods(model, self.display.say)
                return phase_trainer(model, backend, methods, config, stream, calibration, folder)

    def run(self, training: tuple[Stream, Calibration] | None, val: Mapping[str, ValSet]) -> None:
        """`training` is `None` for the base model, which is only scored."""
        state = PartialState()
        with ExitStack() as stack:
            log = None
            if state.is_main_process:
                self.folder.begin(self.plan.config)
                if self.plan.adapter_to_import:
                    copy_adapter(self.plan.adapter_to_import, self.folder.start)
            if state.is_main_process and training:
                log = MetricsLog(self.folder, self.plan.config, self.plan.steps_done, self.display.say)
                stack.enter_context(closing(log))
            state.wait_for_everyone()
            steps, advice = self._train(*training, log) if training else (0, None)
            evaluations = self._validate(val)
            release_memory()
            if log:
                log.publish_val(steps, evaluations)
        if state.is_main_process:
            scores = self._keep(val, evaluations)
            self.folder.finish(StageResult(steps=steps, val=scores, ended_early=advice))
        state.wait_for_everyone()

    def _train(
        self, stream: Stream, calibration: Calibration, log: MetricsLog | None
    ) -> tuple[int, str | None]:
        plan, checkpoint = self.plan, self.folder.last_checkpoint()
        if checkpoint is None or (plan.steps_done < plan.stop_step and not self._advice(checkpoint[1])):
            if checkpoint:
                self.display.say(f"{plan.name}: going on from step {plan.steps_done}")
            trainer = self.build_trainer(stream, calibration)
            trainer.remove_callback(PrinterCallback)
            if PartialState().is_main_process:
                write_text(self.folder.trainer_arguments, trainer.args.to_json_string())
            with (
                self.display.bar(plan.name, plan.steps_done, plan.stop_step) as bar,
                explaining_memory(self._work(trainer), plan.config.profile, trainer.args.train_batch_size),
            ):
                trainer.add_callback(Steward(self.folder, plan.stop_step, log, bar))
                trl_compat.resume(trainer, checkpoint and checkpoint[1])
            trainer.accelerator.free_memory()
            del trainer
            release_memory()
        PartialState().wait_for_everyone()
        checkpoint = self.folder.last_checkpoint()
        if checkpoint is None:
            raise TrainingError(f"{plan.name}: the trainer returned without taking a step")
        steps, path = checkpoint
        if PartialState().is_main_process:
            copy_adapter(path, self.folder.adapter)
        PartialState().wait_for_everyone()
        if advice := self._advice(path):
            self.display.say(f"{plan.name} ended at step {steps}. {advice}")
        return steps, advice

    def _work(self, trainer: Any) -> Work:
        if self.plan.name == WARM_START:
            return Work.WARM_START
        return Work.TREE_UPDATE if isinstance(trainer, trl_compat.TreeTrainer) else Work.FLAT_UPDATE

    def _advice(self, checkpoint: Path) -> str | None:
        if self.plan.name not in PHASES:
            return None
        history = TrainerState.load_from_json(str(checkpoint / "trainer_state.json")).log_history
        return tie_advice(history, self.plan.config.curriculum.phase(self.plan.name))

    def _validate(self, val: Mapping[str, ValSet]) -> dict[str, Evaluation]:
        name, profile, state = self.plan.name, self.plan.config.profile, PartialState()
        # Loaded from disk, so that the score belongs to the files that the user gets.
        with explaining_memory(Work.LOADING, profile):
            model = self.backend.load(None if name == BASE else self.folder.adapter)
        sampler = self.backend.methods(model, self.display.say).sampler
        evaluations = {}
        for label, each in val.items():
            policy = model_policy(model, self.backend.base.chat, each.calibration, sampler)
            with (
                state.split_between_processes(list(each.problems)) as problems,
                self.display.bar(f"{name} val", 0, len(problems)) as bar,
                explaining_memory(Work.VAL, profile),
            ):
                mine = evaluate(problems, policy, profile.val_batch, bar.update).transcripts
            result = evaluations[label] = Evaluation(gather_object(list(mine)))
            self.display.say(f"{name}: val score {result.score:.2f} on {len(each.problems)} tasks ({label})")
        return evaluations

    def _keep(self, val: Mapping[str, ValSet], evaluations: Mapping[str, Evaluation]) -> dict[str, ValScore]:
        """Store the episodes. The base stage adds what all stages share: the tasks, and the baselines."""
        scores, rows, first = {}, [], self.plan.name == BASE
        for label, result in evaluations.items():
            problems = val[label].problems
            environment = problems[0].environment
            policies = environment.policies if first else {}
            scores[label] = ValScore(
                score=result.score,
                ci95=result.ci95,
                episodes=len(problems),
                rewards=result.rewards,
                baselines={name: evaluate(problems, policy).score for name, policy in policies.items()},
            )
            rows += [row | {"env": environment.name, "val": label} for row in result.transcript_rows()]
        write_jsonl(self.folder.transcripts, rows)
        if first:
            self._keep_tasks([problem for each in val.values() for problem in each.problems])
        return scores

    def _keep_tasks(self, problems: Sequence[Problem]) -> None:
        for name, environment in {each.environment.name: each.environment for each in problems}.items():
            tasks = {each.task.id: each.task for each in problems if each.environment.name == name}
            path = RunFolder(self.folder.path.parent).val_tasks(name)
            save_tasks(path, environment, list(tasks.values()), "val")
