"""Turning a policy's name into a policy."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from dispatchlab.cli.output import note
from dispatchlab.envs import Policy, Problem
from dispatchlab.errors import InputError, unknown
from dispatchlab.runs import find_weights

_TRAINING_STACK = ("torch", "transformers", "peft", "trl", "accelerate", "datasets", "wandb")


def require_training_stack() -> None:
    if missing := [name for name in _TRAINING_STACK if find_spec(name) is None]:
        raise InputError(
            f'{missing[0]} is not installed. Models need the extra `train`: pip install ".[train]"'
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the Hub client is first imported
    from transformers.utils import logging

    logging.disable_progress_bar()


def find_policy(name: str, problems: Sequence[Problem], max_reply_tokens: int | None) -> Policy:
    environment = problems[0].environment
    if name.startswith("model:") and name != "model:":
        return _model_policy(find_weights(name.removeprefix("model:")), problems, max_reply_tokens)
    if name not in environment.policies:
        raise InputError(
            unknown(f"{environment.name} policy", name, [*environment.policies, "model:HUB_ID|PATH"])
        )
    return environment.policies[name]


def _model_policy(weights: str, problems: Sequence[Problem], max_reply_tokens: int | None) -> Policy:
    require_training_stack()
    from dispatchlab.lm.attention import takes_tree
    from dispatchlab.lm.fitting import Budget, fit
    from dispatchlab.lm.loading import BaseModel, adapter_config
    from dispatchlab.lm.policy import model_policy

    adapter = adapter_config(weights)
    base = BaseModel.open(adapter.base_model_name_or_path if adapter else weights)
    fitted = fit(problems, base, max_reply_tokens)
    if max_reply_tokens is not None:
        fitted = replace(fitted, budget=Budget(max_reply_tokens, base.context))
    model = base.load("auto", weights if adapter else None)
    return model_policy(model, base.chat, fitted, takes_tree(model, note))
