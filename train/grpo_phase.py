"""One phase of GRPO."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import PartialState
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from dispatchlab.config import Phase
from dispatchlab.lm.calibration import Calibration
from dispatchlab.lm.policy import ModelPolicy, model_policy
from dispatchlab.runs import StageConfig
from dispatchlab.train.arguments import common_arguments, derive_batch
from dispatchlab.train.backend import Backend, Methods
from dispatchlab.train.rollouts import Rollouts, reward_function
from dispatchlab.train.task_supply import Stream
from dispatchlab.train.trl_compat import TreeTrainer, on_one_device

_SOLVED_SCORE = 0.9


def phase_trainer(
    model: Any,
    backend: Backend,
    methods: Methods,
    config: StageConfig,
    stream: Stream,
    calibration: Calibration,
    folder: Path,
) -> Any:
    phase, profile, chat = config.curriculum.phase(config.stage), config.profile, backend.base.chat
    # The tree update takes a process's whole batch at once, since TRL would shuffle the groups apart.
    most_rows = sys.maxsize if methods.tree_update else profile.micro_batch
    batch = derive_batch(profile.tasks_per_step, phase.group_size, PartialState().num_processes, most_rows)
    rewards = phase.rewards.by_name()

    def make_policy(trainer: Any, seeds: Sequence[str]) -> ModelPolicy:
        if profile.sampler != "vllm":
            bare = trainer.accelerator.unwrap_model(trainer.model)
            return model_policy(bare, chat, calibration, methods.sampler, phase.temperature, seeds)
        from dispatchlab.lm.samplers.vllm import VllmSampler

        sampler = VllmSampler(trainer.vllm_generation.llm, chat.stop_ids, phase.temperature)
        return ModelPolicy(sampler, chat, calibration.budget, seeds)

    rollouts = Rollouts(stream, make_policy, profile)
    arguments = GRPOConfig(
        **common_arguments(config, batch, folder),
        **(_vllm_arguments(backend) if profile.sampler == "vllm" else {}),
        lr_scheduler_type="constant",
        warmup_steps=0,
        num_generations=phase.group_size,
        temperature=phase.temperature,
        beta=phase.beta,
        reward_weights=[reward.weight for reward in rewards.values()],
        loss_type="dapo",
        epsilon_high=0.2,
        # Scaling by a group's spread would make a slip of form weigh as much as a wrong route.
        scale_rewards="none",
        multi_objective_aggregation="sum_then_normalize",
        # A cut-off episode is scored and trained on, or running into the limit would dodge every penalty.
        mask_truncated_completions=False,
        max_completion_length=calibration.budget.episode,
        router_aux_loss_coef=0.0,  # so that a mixture of experts has the same loss on the tree and off it
        disable_dropout=True,
        shuffle_dataset=False,
    )
    trainer = partial(TreeTrainer, tree_tokens=profile.tree_tokens) if methods.tree_update else GRPOTrainer
    return trainer(
        model=model,
        args=on_one_device(arguments),
        reward_funcs=[reward_function(name, reward) for name, reward in rewards.items()],
        train_dataset=Dataset.from_dict(
            {"prompt": [str(index) for index in range(config.steps * batch.tasks)]}
        ),
        processing_class=chat.tokenizer,
        rollout_func=rollouts,
        callbacks=[_GroupWatch(rollouts, phase)],
    )


def _vllm_arguments(backend: Backend) -> dict[str, Any]:
    return {
        "use_vllm": True,
        "vllm_mode": "colocate",
        "vllm_gpu_memory_utilization": backend.profile.vllm_memory,
        "vllm_max_model_length": backend.longest_episode,
        # vLLM's log-probs differ a little from the trainer's. The default, one ratio for a whole episode,
        # would add those differences up and drop the long ones.
        "vllm_importance_sampling_correction": True,
        "vllm_importance_sampling_mode": "token_truncate",
    }


class _GroupWatch(TrainerCallback):
    """Adds the episodes' own metrics to each step's log, and ends a phase that has stopped teaching."""

    def __init__(self, rollouts: Rollouts, phase: Phase) -> None:
        self._rollouts = rollouts
        self._phase = phase

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "reward" not in logs:
            return
        logs.update(self._rollouts.metrics(self._phase.rewards), tied_groups=logs["frac_reward_zero_std"])
        state.log_history[-1].update(logs)  # checkpoints keep the history, so the count survives a resume
        if tie_advice(state.log_history, self._phase):
            control.should_training_stop = control.should_save = True


def tie_advice(history: list[dict[str, Any]], phase: Phase) -> str | None:
    """Why the phase should end, if its last `max_tied_steps` steps all had nothing to learn from."""
    steps = [row for row in history if "tied_groups" in row][-phase.max_tied_steps :]
    if len(steps) < phase.max_tied_steps or any(row["tied_groups"] < 1 for row in steps):
        return None
    score = sum(row["score"] for row in steps) / len(steps)
    tied = f"Every group had equal rewards for {len(steps)} steps, at a score of {score:.2f}"
    if score >= _SOLVED_SCORE:
        return f"{tied}: these tasks are solved. Move on to harder ones."
    return f"{tied}: the model never succeeds. Try a longer warm start, easier tasks or a higher temperature."
