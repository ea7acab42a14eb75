"""The token tree against flat batches in half precision, where neither is exact.

Both are measured against flat batches in fp32, on the same episodes.
Usage: agreement.py PRECISION MODEL_FOLDER...
"""

import json
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import TrainerCallback

from dispatchlab.config import Profile, load_curriculum, load_profile
from dispatchlab.envs import play
from dispatchlab.lm.calibration import Calibration, calibrate
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.policy import SamplerKind, model_policy
from dispatchlab.stage import Stage
from dispatchlab.stage_config import StageConfig
from dispatchlab.train.backends.plain import Backend
from dispatchlab.train.backends.startup import require_training_stack
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.stages.phase import phase_trainer
from dispatchlab.train.step import Experience

_SETTINGS = ["steps=20", "step_factor=1", "tasks_per_step=1", "tree_tokens=256", "save_steps=100"]
_CURRICULUM = load_curriculum("shipment_first_fit", _SETTINGS)
_STREAM = Stream(Stage.phase(1), _CURRICULUM.phase1.tasks, None, 0)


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
    episodes: list[Experience] = []
    exact = _gradient(base, calibration, "fp32", "flat", episodes)
    gradients = [_gradient(base, calibration, precision, layout, episodes) for layout in layouts]
    return {
        "log-probs": Errors(*(_logprob_error(base, calibration, precision, layout) for layout in layouts)),
        "gradient": Errors(*(float((each - exact).norm() / exact.norm()) for each in gradients)),
    }


def _config(profile: Profile) -> StageConfig:
    return StageConfig(stage=_STREAM.stage, curriculum=_CURRICULUM, profile=profile)


def _load(base: PretrainedModel, precision: str, layout: SamplerKind) -> tuple[Backend, Any]:
    settings = [*_SETTINGS, f"precision={precision}", f"sampler={layout}", f"update={layout}"]
    config = _config(load_profile("gpu", settings))
    backend = Backend(base, config.profile, config.lora, base.context)
    backend.prepare()
    model = backend.load_for_training(None, seed=0)
    random = torch.Generator().manual_seed(0)
    for each in model.parameters():
        if each.requires_grad:  # away from the zeros that a new adapter starts with
            each.data.copy_(0.02 * torch.randn(each.shape, generator=random))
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
    episodes: list[Experience],
) -> Tensor:
    """The first call samples the `episodes`, and the later ones train on them again."""
    backend, model = _load(base, precision, layout)
    config = _config(backend.profile)
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        methods = backend.methods(model, print)
        trainer = phase_trainer(model, backend, methods, config, _STREAM, calibration, Path(folder))
        sample = trainer.sample

        def the_same_episodes(*arguments: Any) -> Experience:
            if not episodes:
                episodes.append(sample(*arguments))
            return episodes[0]

        trainer.sample = the_same_episodes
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
