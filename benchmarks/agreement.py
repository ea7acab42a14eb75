"""The token tree against flat batches in half precision, where neither is exact.

Both are measured against flat batches in fp32, on the same episodes.
Usage: agreement.py PRECISION MODEL_FOLDER...
"""

import json
import sys
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import TrainerCallback

from dispatchlab.cli.stack import require_training_stack
from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.envs import play
from dispatchlab.lm.calibration import Calibration, calibrate
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.policy import SamplerKind, model_policy
from dispatchlab.runs import StageConfig
from dispatchlab.train import trl_compat
from dispatchlab.train.backend import Backend
from dispatchlab.train.grpo_phase import phase_trainer
from dispatchlab.train.task_supply import Stream

_SETTINGS = ["steps=20", "step_factor=1", "tasks_per_step=1", "tree_tokens=256", "save_steps=100"]
_CURRICULUM = load_curriculum("shipment", _SETTINGS)
_STREAM = Stream("phase1", _CURRICULUM.phase1.tasks, None, 0)


class Errors(NamedTuple):
    tree: float
    flat: float

    @property
    def agree(self) -> bool:
        """Rounding differs between the two, so the tree gets some room."""
        return self.tree <= 2 * self.flat + 0.01


def compare(model: Path, precision: str) -> dict[str, Errors]:
    """The mean error of a sampled token's log-prob, and the relative error of a step's gradient."""
    base = PretrainedModel.open(str(model))
    calibration = calibrate(_STREAM.sample(), base)
    layouts: tuple[SamplerKind, ...] = ("tree", "flat")
    episodes: dict[str, Any] = {}
    exact = _gradient(base, calibration, "fp32", "flat", episodes)
    gradients = [_gradient(base, calibration, precision, layout, episodes) for layout in layouts]
    return {
        "log-probs": Errors(*(_logprob_error(base, calibration, precision, layout) for layout in layouts)),
        "gradient": Errors(*(float((each - exact).norm() / exact.norm()) for each in gradients)),
    }


def _load(base: PretrainedModel, precision: str, layout: SamplerKind) -> tuple[Backend, Any]:
    settings = [*_SETTINGS, f"precision={precision}", f"sampler={layout}", f"update={layout}"]
    backend = Backend(base, load_profile("gpu", settings), base.context)
    model = backend.load_for_training(None, seed=0)
    chance = torch.Generator().manual_seed(0)
    for each in model.parameters():
        if each.requires_grad:  # away from the zeros that a new adapter starts with
            each.data.copy_(0.02 * torch.randn(each.shape, generator=chance))
    if backend.methods(model, print).sampler != layout:
        raise RuntimeError("the token tree refused this model")
    return backend, model


def _logprob_error(
    base: PretrainedModel, calibration: Calibration, precision: str, layout: SamplerKind
) -> float:
    (_, model), (_, exact) = _load(base, precision, layout), _load(base, "fp32", "flat")
    policy = model_policy(model, base.chat, calibration, layout, temperature=1.0, seeds="abcd")
    play([_STREAM[0]] * 3 + [_STREAM[1]], policy)
    errors = []
    for tokens in policy.tokens.values():
        ids_T = torch.tensor(tokens.ids, device=exact.device)
        with torch.no_grad():
            true_T = exact(ids_T[None]).logits[0, :-1].log_softmax(-1).gather(-1, ids_T[1:, None])[:, 0].cpu()
        errors.append((true_T - torch.tensor(tokens.logprobs[1:]))[torch.tensor(tokens.written[1:])].abs())
    return float(torch.cat(errors).mean())


class _FirstGradient(TrainerCallback):
    """In fp16 the first steps may overflow. Those are skipped, and change no weight."""

    gradient = torch.tensor(torch.nan)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        self.gradient = torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])
        control.should_training_stop = bool(self.gradient.isfinite().all())


def _gradient(
    base: PretrainedModel,
    calibration: Calibration,
    precision: str,
    layout: SamplerKind,
    episodes: dict[str, Any],
) -> Tensor:
    """The first call samples the `episodes`, and the later ones train on them again."""
    trl_compat.prepare_trl()
    backend, model = _load(base, precision, layout)
    config = StageConfig(stage="phase1", curriculum=_CURRICULUM, profile=backend.profile)
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        methods = backend.methods(model, print)
        trainer = phase_trainer(model, backend, methods, config, _STREAM, calibration, Path(folder))
        sample = trainer.rollout_func

        def the_same_episodes(prompts: list[str], trainer: Any) -> dict[str, Any]:
            if not episodes:
                episodes.update(sample(prompts, trainer))
            return deepcopy(episodes)

        trainer.rollout_func = the_same_episodes
        trainer.add_callback(first := _FirstGradient())
        trainer.train()
    return first.gradient


if __name__ == "__main__":
    require_training_stack()
    precision, *folders = sys.argv[1:]
    found = [
        (f"{Path(folder).name} {name}", *errors, errors.agree)
        for folder in folders
        for name, errors in compare(Path(folder), precision).items()
    ]
    print(json.dumps(found))
