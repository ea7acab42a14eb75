"""TRL's objective, on the token tree.

The walk over the tree knows no objective. It asks only for the loss's slope at each token that it has just
scored, and gets that by running TRL's own loss on a leaf tensor of log-probs. This is exact wherever a
token's slope depends on no other token's log-prob, and `tree_obstacle` names the settings where it does.
"""

from collections import defaultdict
from copy import copy
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from dispatchlab.lm.tree.backward import Scored, traverse
from dispatchlab.lm.tree.splitting import Row, rows_of, split
from dispatchlab.train.trl_adapter.trainer import StepTrainer


class TreeTrainer(StepTrainer):
    """It takes a process's whole batch at once, with no gradient accumulation."""

    def __init__(self, *step: Any, tree_tokens: int, **arguments: Any) -> None:
        super().__init__(*step, **arguments)
        self._tree_tokens = tree_tokens
        self._given: tuple[Tensor, Tensor] | None = None

    def _get_per_token_logps_and_entropies(
        self, model: Any, ids_BT: Tensor, mask_BT: Tensor, completion_length: int, **_: Any
    ) -> tuple[Tensor, Tensor | None, None]:
        """Outside the loss, TRL asks for the reference's log-probs, and the old ones for clipping."""
        if self._given is not None:
            return *self._given, None
        logprobs_BC = torch.zeros_like(ids_BT[:, -completion_length:], dtype=torch.float32)

        def keep(scored: Scored) -> None:
            logprobs_BC[scored.rows_T, scored.columns_T] = scored.logprobs_T

        rows = rows_of(ids_BT, mask_BT, mask_BT[:, -completion_length:])
        traverse(model, split(rows, self._tree_tokens), ids_BT.device, keep, self._mask)
        return logprobs_BC, None, None

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Tensor:
        """Runs the backward passes too, since a subtree's activations must go before the next one's come."""
        self._use_mask(inputs.get("allowed"))
        # Until the walk reaches a token, its old log-prob stands in, which makes its ratio 1.
        logprobs_BC = inputs.get("old_per_token_logps", inputs["sampling_per_token_logps"]).nan_to_num()
        entropies_BC = torch.zeros_like(logprobs_BC)
        reached_BC = torch.zeros_like(logprobs_BC, dtype=torch.bool)

        def loss_of(scored: Scored) -> Any:
            place = scored.rows_T, scored.columns_T
            logprobs_BC[place], entropies_BC[place] = scored.logprobs_T.detach(), scored.entropies_T.detach()
            reached_BC[place] = True
            by_logprob_BC, by_entropy_BC = self._slopes(inputs, logprobs_BC, entropies_BC)
            loss = (by_logprob_BC[place] * scored.logprobs_T).sum()
            if by_entropy_BC is not None:
                loss = loss + (by_entropy_BC[place] * scored.entropies_T).sum()
            return self.accelerator.scaler.scale(loss) if self.accelerator.scaler else loss

        rows = self._rows_that_teach(inputs)
        # The bare model, because processes differ in their number of passes and must not wait in any.
        subtrees = split(rows, self._tree_tokens)
        computed = traverse(self.model, subtrees, logprobs_BC.device, loss_of, self._mask)
        loss = self._objective(inputs, logprobs_BC, entropies_BC).requires_grad_()
        self._log_update(entropies_BC[reached_BC], computed)
        if rows and self.accelerator.num_processes == 1:
            return loss
        # One token with no weight. Its backward pass averages the processes' gradients and sets every one.
        ids_11 = inputs["completion_ids"][:1, :1]
        blank: Tensor = model(input_ids=ids_11, shift_labels=ids_11, fused_lm_head=True).log_probs
        return loss + 0 * blank.sum()

    def _objective(self, inputs: dict[str, Any], logprobs_BC: Tensor, entropies_BC: Tensor) -> Tensor:
        """TRL's loss, for a model that had given these figures."""
        self._given = logprobs_BC, entropies_BC
        try:
            loss: Tensor = super()._compute_loss(self.model, inputs)
        finally:
            self._given = None
        return loss

    def _slopes(
        self, inputs: dict[str, Any], logprobs_BC: Tensor, entropies_BC: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        # TRL's loss also logs metrics, for which it waits for the other processes. This copy does neither.
        alone: Any = copy(self)
        alone._metrics = {"train": defaultdict(list)}
        alone.accelerator = SimpleNamespace(
            num_processes=self.accelerator.num_processes,
            sync_gradients=False,
            gather=lambda tensor: tensor,
            reduce=lambda tensor, reduction: tensor,
        )
        leaves = logprobs_BC.detach().requires_grad_(), entropies_BC.detach().requires_grad_()
        by_logprob_BC, by_entropy_BC = torch.autograd.grad(
            alone._objective(inputs, *leaves), leaves, allow_unused=True
        )
        return by_logprob_BC, by_entropy_BC

    def _rows_that_teach(self, inputs: dict[str, Any]) -> list[Row]:
        ids_BT, mask_BT = (
            torch.cat([inputs[f"prompt_{name}"], inputs[f"completion_{name}"]], dim=1)
            for name in ("ids", "mask")
        )
        trained_BC = inputs["completion_mask"] * inputs["tool_mask"]
        if not (self.beta or self._entropy_bonus_enabled):  # these two need no advantage
            trained_BC = trained_BC * inputs["advantages"].any(dim=1, keepdim=True)
        return rows_of(ids_BT, mask_BT, trained_BC)

    def _log_update(self, entropies_T: Tensor, computed: int) -> None:
        totals = torch.stack([entropies_T.sum(), entropies_T.new_tensor(len(entropies_T))])
        entropy, tokens = self.accelerator.reduce(totals, "sum").tolist()
        metrics = self._metrics["train"]
        metrics["update_tokens"].append(computed)
        # TRL's mean would count the rollouts that were left out as 0.
        metrics["entropy"][-1] = entropy / tokens if tokens else torch.nan


def tree_obstacle(settings: Any) -> str | None:
    """The argument of this `GRPOConfig` that makes one token's slope depend on other tokens, if any does."""
    ratio_matters = (
        settings.num_iterations > 1 or settings.use_vllm or settings.beta or settings.loss_type == "cispo"
    )
    obstacles = {
        "importance_sampling_level=sequence": settings.importance_sampling_level == "sequence"
        and ratio_matters,
        "loss_type=vespo": settings.loss_type == "vespo",
        "off_policy_mask_threshold": settings.off_policy_mask_threshold is not None,
        "top_entropy_quantile": settings.top_entropy_quantile < 1,
    }
    return next((name for name, applies in obstacles.items() if applies), None)
