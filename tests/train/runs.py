from contextlib import contextmanager

import torch
from safetensors.torch import load_file

from dispatchlab.train.planning.plan import plan_run
from dispatchlab.train.planning.request import Request
from dispatchlab.train.stages.curriculum_run import CurriculumRun
from dispatchlab.train.trl_adapter.trainer import StepTrainer
from tests.conftest import QUICK
from tests.helpers import read_rows


def weights(run, stage):
    tensors = load_file(run / stage / "adapter/adapter_model.safetensors")
    return torch.cat([tensor.flatten() for _, tensor in sorted(tensors.items())])


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def steps_logged(run, stage):
    return [row["step"] for row in read_rows(run / stage / "metrics.jsonl")]


def before_sampling(monkeypatch, action):
    """Call `action` with the trainer at the start of each GRPO step."""
    roll_out = StepTrainer._roll_out

    def act_and_roll_out(trainer, *arguments):
        action(trainer)
        return roll_out(trainer, *arguments)

    monkeypatch.setattr(StepTrainer, "_roll_out", act_and_roll_out)


@contextmanager
def interrupted_after(steps, monkeypatch):
    def interrupt(trainer):
        if trainer.state.global_step == steps:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        before_sampling(patch, interrupt)
        yield


def stage_run(stage, model, folder, *settings, curriculum=QUICK[1]):
    """The named stage of the tests' curriculum, from the base model."""
    phase, origin = stage.removeprefix("phase"), None if stage == "warmstart" else "base"
    overrides = [f"model={model}", *settings]
    plan = plan_run(Request(str(curriculum), QUICK[3], overrides, phase, output_dir=folder, init_from=origin))
    return CurriculumRun(plan).stage_run(plan.stages[1])
