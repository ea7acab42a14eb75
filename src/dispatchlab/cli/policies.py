"""Turning a policy's name into a policy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dispatchlab.cli.output import note
from dispatchlab.cli.stack import require_training_stack
from dispatchlab.envs import Environment, Policy, Problem
from dispatchlab.errors import InputError, unknown
from dispatchlab.runs import find_weights


@dataclass(frozen=True)
class ModelSettings:
    max_reply_tokens: int | None
    base_url: str | None
    concurrency: int
    retries: int
    timeout: float

    @property
    def batch_size(self) -> int:
        return max(16, self.concurrency)


def check_policy(name: str, environment: Environment[Any], settings: ModelSettings) -> None:
    """All that can be refused before any task is made or any other policy has played."""
    kind, _, target = name.partition(":")
    if kind == "model" and target:
        find_weights(target)
    elif kind == "openai" and target:
        if not re.match(
            r"https?://(\S+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?$", settings.base_url or ""
        ):
            raise InputError(f"{name} needs --base-url, such as http://127.0.0.1:8000/v1")
    elif name not in environment.policies:
        known = [*environment.policies, "model:HUB_ID|PATH", "openai:MODEL"]
        raise InputError(unknown(f"{environment.name} policy", name, known))


def find_policy(name: str, problems: Sequence[Problem], settings: ModelSettings) -> Policy:
    check_policy(name, problems[0].environment, settings)
    kind, _, target = name.partition(":")
    if kind == "model":
        return _model_policy(find_weights(target), problems, settings.max_reply_tokens)
    if kind == "openai":
        from dispatchlab.integrations.openai_policy import OpenAIPolicy

        limits = (settings.concurrency, settings.retries, settings.timeout, settings.max_reply_tokens)
        return OpenAIPolicy(target, str(settings.base_url), *limits)
    return problems[0].environment.policies[name]


def _model_policy(weights: str, problems: Sequence[Problem], max_reply_tokens: int | None) -> Policy:
    require_training_stack()
    from dispatchlab.lm.calibration import TokenBudget, calibrate
    from dispatchlab.lm.loading import PretrainedModel, adapter_config
    from dispatchlab.lm.policy import model_policy
    from dispatchlab.lm.tree.attention import takes_tree

    adapter = adapter_config(weights)
    base = PretrainedModel.open(adapter.base_model_name_or_path if adapter else weights)
    calibration = calibrate(problems, base, max_reply_tokens)
    if max_reply_tokens is not None:
        calibration = replace(calibration, budget=TokenBudget(max_reply_tokens, base.context))
    model = base.load("auto", weights if adapter else None)
    return model_policy(model, base.chat, calibration, "tree" if takes_tree(model, note) else "flat")
