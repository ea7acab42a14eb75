"""Turning a policy's name into a policy, and choosing its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dispatchlab.chat_server import is_address
from dispatchlab.cli.output import note
from dispatchlab.envs import Environment, Policy, Problem, Prompt
from dispatchlab.envs.base import PromptStyle
from dispatchlab.errors import InputError, unknown
from dispatchlab.runs import find_weights
from dispatchlab.train.backends.startup import require_training_stack


@dataclass(frozen=True)
class ModelSettings:
    max_reply_tokens: int | None
    base_url: str | None
    concurrency: int
    retries: int
    timeout: float
    prompt: PromptStyle | None = None
    """In place of the style that suits each policy."""
    thinking: bool | None = None
    """In place of what a local model was trained with. A server is not told, and only its rewards change."""

    @property
    def batch_size(self) -> int:
        return max(16, self.concurrency)


@dataclass(frozen=True)
class Player:
    policy: Policy
    problems: list[Problem]
    """With the prompt that this policy is to get."""


def check_policy(name: str, environment: Environment[Any], settings: ModelSettings) -> None:
    """All that can be refused before any task is made or any other policy has played."""
    kind, _, target = name.partition(":")
    if kind == "model" and target:
        find_weights(target)
    elif kind == "openai" and target:
        if not is_address(settings.base_url or ""):
            raise InputError(f"{name} needs --base-url, such as http://127.0.0.1:8000/v1")
    elif name not in environment.policies:
        known = [*environment.policies, "model:HUB_ID|PATH", "openai:MODEL"]
        raise InputError(unknown(f"{environment.name} policy", name, known))


def find_player(name: str, problems: Sequence[Problem], settings: ModelSettings) -> Player:
    check_policy(name, problems[0].environment, settings)
    kind, _, target = name.partition(":")
    if kind == "model":
        return _model_player(name, find_weights(target), problems, settings)
    if kind == "openai":
        return _server_player(name, target, problems, settings)
    prompt = Prompt(style=settings.prompt or "terse")
    return Player(problems[0].environment.policies[name], _with_prompt(problems, prompt))


def _choose_prompt(name: str, trained_on: Prompt | None, style: PromptStyle | None) -> Prompt:
    prompt = trained_on or Prompt(style="full")
    if style is None:
        reason = "which it was trained on" if trained_on else "since nothing says what it was trained on"
        note(f"{name} gets the {prompt.style} prompt, {reason}. --prompt chooses another.")
        return prompt
    if trained_on and style != trained_on.style:
        note(f"{name} gets the {style} prompt, though it was trained on the {trained_on.style} one.")
    return Prompt(style=style, system=prompt.system)


def _with_prompt(problems: Sequence[Problem], prompt: Prompt) -> list[Problem]:
    return [replace(problem, prompt=prompt) for problem in problems]


def _server_player(name: str, model: str, problems: Sequence[Problem], settings: ModelSettings) -> Player:
    from dispatchlab.integrations.native_tools import native_tools
    from dispatchlab.integrations.openai_policy import OpenAIPolicy

    prompt = _choose_prompt(name, None, settings.prompt)
    problems = _with_prompt(problems, prompt.model_copy(update={"thinking": bool(settings.thinking)}))
    limits = (settings.concurrency, settings.retries, settings.timeout, settings.max_reply_tokens)
    return Player(OpenAIPolicy(model, str(settings.base_url), *limits, native_tools(problems[0])), problems)


def _model_player(name: str, weights: str, problems: Sequence[Problem], settings: ModelSettings) -> Player:
    require_training_stack()
    from dispatchlab.lm.calibration import TokenBudget, calibrate, example_tokens
    from dispatchlab.lm.loading import PretrainedModel, adapter_config
    from dispatchlab.lm.policy import model_policy
    from dispatchlab.lm.stored_model import (
        find_base_model,
        holds_adapter_alone,
        small_files,
        template_warning,
        trained_prompt,
    )
    from dispatchlab.lm.tree.attention import takes_tree

    folder = small_files(weights)
    if folder and holds_adapter_alone(folder):
        weights = str(folder)
    adapter = adapter_config(weights)
    trained_on = trained_prompt(folder) if folder else None
    thinking = bool(trained_on and trained_on.thinking) if settings.thinking is None else settings.thinking
    base = PretrainedModel.open(
        find_base_model(adapter.base_model_name_or_path, Path(weights), note) if adapter else weights,
        thinking,
    )
    if folder and trained_on and (warning := template_warning(folder, base.chat)):
        note(warning)
    prompt = _choose_prompt(name, trained_on, settings.prompt).model_copy(update={"thinking": thinking})
    problems = _with_prompt(problems, prompt)
    if trained_on is None and settings.prompt is None:
        longest = max(len(chat.ids) for problem in problems for chat in example_tokens(problem, base))
        if longest > base.context:
            note(f"{name} gets the terse prompt instead: its context is only {base.context} tokens.")
            problems = _with_prompt(problems, prompt.model_copy(update={"style": "terse"}))
    calibration = calibrate(problems, base, settings.max_reply_tokens)
    if trained_on or settings.max_reply_tokens is not None:
        # Its teacher may have taken more replies than the environment's does.
        calibration = replace(calibration, budget=TokenBudget(calibration.budget.reply, base.context))
    model = base.load("auto", weights if adapter else None)
    policy = model_policy(model, base.chat, calibration, "tree" if takes_tree(model, note) else "flat")
    return Player(policy, problems)
