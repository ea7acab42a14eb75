"""Running one stage: train it, keep its adapter, and score that adapter on val."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from accelerate import PartialState
from accelerate.utils import release_memory
from transformers import PrinterCallback, TrainerState

from dispatchlab.adapters import copy_adapter, record_prompt
from dispatchlab.errors import TrainingError
from dispatchlab.files import write_jsonl, write_text
from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.end_token import untrained_end_warning
from dispatchlab.runs import BestCheckpoint, RunFolder, StageFolder, ValScore
from dispatchlab.stage import BASE, WARM_START
from dispatchlab.train.backends.memory import Work, explaining_memory
from dispatchlab.train.backends.plain import Backend
from dispatchlab.train.planning.plan import StagePlan
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.planning.teacher import Teacher
from dispatchlab.train.stages.callbacks import (
    CheckpointCallback,
    GradientCallback,
    MetricsCallback,
    UnpaidRewardCallback,
    ValCallback,
    WarningCallback,
)
from dispatchlab.train.stages.display import Display
from dispatchlab.train.stages.metrics_log import MetricsLog
from dispatchlab.train.stages.phase import phase_trainer
from dispatchlab.train.stages.time_left import RunClock
from dispatchlab.train.stages.validation import ValResult, ValSet, save_val_tasks, val_metrics
from dispatchlab.train.stages.warm_start import warm_start_trainer
from dispatchlab.train.step.advice import tie_advice
from dispatchlab.train.trl_adapter import mends
from dispatchlab.train.trl_adapter.tree_trainer import TreeTrainer


@dataclass(frozen=True)
class PhaseTasks:
    stream: Stream
    calibration: Calibration
    val: Mapping[str, ValSet]
    """Of the kinds that the phase trains on, where it has `val_steps`."""


@dataclass(frozen=True)
class StageRun:
    plan: StagePlan
    run: RunFolder
    backend: Backend
    display: Display
    clock: RunClock
    material: Teacher | PhaseTasks | None
    """What it learns from. The base model is only scored."""

    @property
    def folder(self) -> StageFolder:
        return self.run.stage(self.plan.stage)

    def begin(self) -> None:
        if PartialState().is_main_process:
            self.folder.begin(self.plan.config)
            if self.plan.adapter_to_import:
                copy_adapter(self.plan.adapter_to_import, self.folder.start)
        PartialState().wait_for_everyone()

    def build_trainer(self, checkpoint: Path | None = None) -> Any:
        config, backend, folder, material = self.plan.config, self.backend, self.folder.path, self.material
        assert material is not None
        with explaining_memory(Work.LOADING, config.profile):
            # A checkpoint of the first release may have other layers than a new adapter gets.
            model = backend.load_for_training(self.plan.start_adapter or checkpoint, config.curriculum.seed)
            if self.plan.start_adapter is None and (warning := untrained_end_warning(backend.base, model)):
                self.display.say(warning)
            with mends.keeping_adapter_precision(model):
                # This installs our attention, which quickens a warm start too.
                methods = backend.methods(model, self.display.say)
                if not isinstance(material, PhaseTasks):
                    return warm_start_trainer(model, backend.base.chat, config, material, folder)
                return phase_trainer(
                    model, backend, methods, config, material.stream, material.calibration, folder
                )

    def train(self, log: MetricsLog | None) -> tuple[int, str | None]:
        """The steps that the stage now has, and why it ended early if it did."""
        plan, checkpoint = self.plan, self.folder.last_checkpoint()
        if checkpoint is None or (plan.steps_done < plan.stop_step and not self._advice(checkpoint[1])):
            if checkpoint:
                self.display.say(f"{plan.stage}: going on from step {plan.steps_done}")
            self._run_trainer(checkpoint[1] if checkpoint else None, log)
            release_memory()
        PartialState().wait_for_everyone()
        checkpoint = self.folder.last_checkpoint()
        if checkpoint is None:
            raise TrainingError(f"{plan.stage}: the trainer returned without taking a step")
        steps, path = checkpoint
        if PartialState().is_main_process:
            copy_adapter(path, self.folder.adapter, plan.config.prompt)
        PartialState().wait_for_everyone()
        if advice := self._advice(path):
            self.display.say(f"{plan.stage} ended at step {steps}. {advice}")
        return steps, advice

    def validate(self, val: Mapping[str, ValSet]) -> dict[str, ValResult]:
        stage, config = self.plan.stage, self.plan.config
        # Loaded from disk, so that the score belongs to the files that the user gets.
        with explaining_memory(Work.LOADING, config.profile):
            model = self.backend.load(None if stage == BASE else self.folder.adapter)
        sampler, results = self.backend.methods(model, self.display.say).sampler, {}
        for label, each in val.items():
            share = -(-len(each.problems) // PartialState().num_processes)
            with self.display.bar(f"{stage} val", 0, share) as bar:
                evaluation = each.play(model, self.backend.base.chat, sampler, config.profile, bar.update)
            self.display.val(str(stage), label, evaluation)
            own = config.curriculum.own_rewards_for(each.problems[0].environment.name, each.problems[0].mode)
            results[label] = ValResult.of(each, evaluation, own)
        return results

    def keep(self, val: Mapping[str, ValSet], results: Mapping[str, ValResult]) -> dict[str, ValScore]:
        """Store the episodes. The base stage adds what all stages share: the tasks, and the baselines."""
        first = self.plan.stage == BASE
        write_jsonl(
            self.folder.transcripts, [row for label, each in results.items() for row in each.rows(label)]
        )
        if first:
            save_val_tasks(self.run, val)
        return {label: each.score(with_baselines=first) for label, each in results.items()}

    def _run_trainer(self, checkpoint: Path | None, log: MetricsLog | None) -> None:
        plan, trainer = self.plan, self.build_trainer(checkpoint)
        trainer.remove_callback(PrinterCallback)
        if PartialState().is_main_process:
            write_text(self.folder.trainer_arguments, trainer.args.to_json_string())
        trainer.add_callback(CheckpointCallback(self.folder, plan.stop_step))
        trainer.add_callback(GradientCallback(self.folder))
        if plan.stage.is_phase:
            trainer.add_callback(UnpaidRewardCallback(plan.config.phase, self.display.say))
            trainer.add_callback(WarningCallback(plan.stage, plan.config.phase, self.display.say))
        if isinstance(self.material, PhaseTasks) and (every := plan.config.phase.val_steps):
            model = trainer.accelerator.unwrap_model(trainer.model)
            trainer.add_callback(
                ValCallback(every, partial(self._validate_in_phase, model, self.material.val))
            )
        whole_run = partial(self.clock.time_left, plan.stage)
        with (
            self.display.bar(plan.stage.name, plan.steps_done, plan.stop_step, whole_run) as bar,
            explaining_memory(self._work(trainer), plan.config.profile, trainer.args.train_batch_size),
        ):
            if log:
                trainer.add_callback(MetricsCallback(plan.config, log, bar))
            mends.resume(trainer, checkpoint)
        trainer.accelerator.free_memory()

    def _validate_in_phase(self, model: Any, val: Mapping[str, ValSet], step: int) -> dict[str, float]:
        config, sampler = self.plan.config, self.backend.methods(model, lambda _: None).sampler
        scores: dict[str, ValScore] = {}
        totals: list[float] = []
        for label, each in val.items():
            evaluation = each.play(model, self.backend.base.chat, sampler, config.profile)
            self.display.val(f"{config.stage}, step {step}", label, evaluation)
            values = list(map(config.phase.rewards, evaluation.transcripts))
            totals += map(config.phase.rewards.weighted_sum, values)
            own = [{name: row[name] for name in config.phase.rewards.own if name in row} for row in values]
            scores[label] = ValResult(each.problems, evaluation, own).score()
        metrics = val_metrics(scores) | {"val/reward": fmean(totals)}

        def save_adapter(folder: Path) -> None:
            model.save_pretrained(folder, selected_adapters=["default"])
            record_prompt(folder, config.prompt)

        if PartialState().is_main_process:
            record = BestCheckpoint(
                step=step, score=metrics["val/score"], reward=metrics["val/reward"], val=scores
            )
            self.folder.keep_best(record, save_adapter)
        return metrics

    def _work(self, trainer: Any) -> Work:
        if self.plan.stage == WARM_START:
            return Work.WARM_START
        return Work.TREE_UPDATE if isinstance(trainer, TreeTrainer) else Work.FLAT_UPDATE

    def _advice(self, checkpoint: Path) -> str | None:
        if not self.plan.stage.is_phase:
            return None
        history = TrainerState.load_from_json(str(checkpoint / "trainer_state.json")).log_history
        return tie_advice(history, self.plan.config.phase)
