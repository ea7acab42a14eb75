"""Whether a model can learn to end its replies."""

from typing import Any

import torch

from dispatchlab.lm.loading import PretrainedModel

_ALIKE = 0.05
"""Of the length of a usual row of the head."""
_ROWS_AT_ONCE = 8192


@torch.no_grad()
def untrained_end_warning(base: PretrainedModel, model: Any) -> str | None:
    """A base model may come with a chat template whose marks it never saw in training.

    Their rows of the head then equal those of the unused tokens, and LoRA, which leaves the head as it is,
    can't make one of them likelier than the rest.
    """
    head_VH, chat = model.get_output_embeddings().weight, base.chat
    end_H, parts = head_VH[chat.end_of_turn].float(), head_VH.split(_ROWS_AT_ONCE)
    distances_V = torch.cat([(part.float() - end_H).norm(dim=1) for part in parts])
    usual = parts[0].float().norm(dim=1).median()
    twins = set((distances_V < _ALIKE * usual).nonzero()[:, 0].tolist()) - chat.stop_ids
    if not twins:
        return None
    return (
        f"Warning: {base.name} may never learn to stop. Its chat template ends a reply with "
        f"{chat.tokenizer.decode([chat.end_of_turn])}, which the model can't tell from {len(twins)} other "
        "tokens, and LoRA doesn't train the head. Take its instruct version, or a copy with no chat "
        "template, whose replies end with EOS."
    )
