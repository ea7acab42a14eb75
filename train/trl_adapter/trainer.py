"""TRL's trainer, fed by our step. TRL keeps the objective, the optimiser, checkpoints and ranks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from trl import GRPOTrainer

from dispatchlab.errors import TrainingError
from dispatchlab.lm.masking import Mask, allowed_tensor
from dispatchlab.rewards import Rewards
from dispatchlab.train.step import Experience

Sample = Callable[[Sequence[int], Any], Experience]
"""From the indices of a process's problems, and the trainer."""


class StepTrainer(GRPOTrainer):
    """With the flat update: TRL's own forward and backward pass, over a row for each rollout."""

    def __init__(self, sample: Sample, rewards: Rewards, **arguments: Any) -> None:
        settings = arguments["args"]
        groups = settings.max_steps * settings.generation_batch_size // settings.num_generations
        super().__init__(
            # A `rollout_func` gets no dataset columns, so each "prompt" is an index into the stream.
            train_dataset=Dataset.from_dict({"prompt": [str(index) for index in range(groups)]}),
            rollout_func=self._roll_out,
            reward_funcs=[self._stored_reward(name) for name in rewards.by_name()],
            **arguments,
        )
        self.sample = sample
        self._experience: Experience | None = None
        self._mask: Mask | None = None
        """Of the rows that TRL is working on, if any of them was drawn from a menu."""

    def _roll_out(self, prompts: list[Any], _: Any) -> dict[str, list[Any]]:
        # Each index arrives already repeated once for each member of its group.
        self._experience = self.sample([int(each) for each in prompts[:: self.num_generations]], self)
        rollouts = self._experience.rollouts
        allowed = [each.allowed for each in rollouts]
        self._use_mask(allowed_tensor(allowed, self.accelerator.device) if any(map(any, allowed)) else None)
        return {
            "prompt_ids": [list(each.prompt) for each in rollouts],
            "completion_ids": [list(each.completion) for each in rollouts],
            "logprobs": [list(each.logprobs) for each in rollouts],
            "env_mask": [list(map(int, each.on_replies(1))) for each in rollouts],
        }

    def _stored_reward(self, name: str) -> Callable[..., list[float | None]]:
        """TRL only logs these, under the function's name."""

        def look_up(**_: Any) -> list[float | None]:
            return [each.rewards.get(name) for each in self._latest().rollouts]

        look_up.__name__ = name
        return look_up

    def _latest(self) -> Experience:
        if self._experience is None:
            raise TrainingError(
                "the trainer sampled by itself and never ran our rollout_func; check the trl version"
            )
        return self._experience

    def _generate_and_score_completions(self, inputs: Any) -> dict[str, Any]:
        self._experience = None
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        experience = self._latest()
        for key, value in experience.metrics.items():
            self._metrics["train"][key].append(value)
        advantages_BC = pad_sequence(list(map(torch.tensor, experience.advantages)), batch_first=True)
        batch["advantages"] = self._for_the_loss(advantages_BC).to(batch["advantages"])
        # In the batch, the mask is shuffled and split with its rows.
        return batch | ({"allowed": self._mask.allowed_BCK} if self._mask else {})

    def _use_mask(self, allowed_BCK: Tensor | None) -> None:
        self._mask = None if allowed_BCK is None else Mask(allowed_BCK, self.temperature)

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        self._use_mask(inputs.get("allowed"))
        loss: Tensor = super()._compute_loss(model, inputs)  # type: ignore[no-untyped-call]
        return loss

    def _get_per_token_logps_and_entropies(self, *arguments: Any, **options: Any) -> Any:
        if self._mask is None:
            return super()._get_per_token_logps_and_entropies(*arguments, **options)
        model, ids_BT, attention_BT, _ = arguments
        return *self._mask.score_flat(model, ids_BT, attention_BT, options.get("batch_size")), None

    def _for_the_loss(self, advantages_BC: Tensor) -> Tensor:
        return advantages_BC


class RowTrainer(StepTrainer):
    """For Unsloth's loss, which takes one advantage for each rollout."""

    def _for_the_loss(self, advantages_BC: Tensor) -> Tensor:
        advantages_B = advantages_BC.take_along_dim(advantages_BC.abs().argmax(dim=1, keepdim=True), dim=1)[
            :, 0
        ]
        if ((advantages_BC != 0) & (advantages_BC != advantages_B[:, None])).any():
            raise TrainingError("this back end can't give the tokens of one rollout different advantages")
        return advantages_B
