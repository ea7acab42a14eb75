"""How fast this machine multiplies and attends, and so the least time that a pass could take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from torch.nn.functional import scaled_dot_product_attention
from workloads import now

from dispatchlab.lm.tree.blocked import attend_in_blocks, pays_to_block

_TOKENS = 1024
_TRIES = 10


@dataclass(frozen=True)
class Limit:
    matrix_flops: float
    attention_flops: float
    """Both a second, at best."""
    flops_a_token: int
    flops_a_pair: int
    """Of a query and a key. Both are for a forward pass, and leave out the adapter and the output head."""

    @classmethod
    def measure(cls, model: Any) -> Self:
        config, like = model.config, model.get_input_embeddings().weight.detach()
        heads, layers = config.num_attention_heads, config.num_hidden_layers
        size = getattr(config, "head_dim", None) or config.hidden_size // heads
        rows, weight = (
            like.new_empty(count, config.hidden_size).normal_()
            for count in (_TOKENS, config.intermediate_size)
        )
        query, key = (
            like.new_empty(1, count, _TOKENS, size).normal_() for count in (heads, config.num_key_value_heads)
        )
        attending = _least_time(
            lambda: scaled_dot_product_attention(query, key, key, is_causal=True, enable_gqa=True)
        )
        if pays_to_block(query):
            attending = min(attending, _least_time(lambda: attend_in_blocks(query, key, key, None)))
        linear = (each for name, each in model.get_decoder().layers.named_parameters() if "lora_" not in name)
        return cls(
            2 * _TOKENS * weight.numel() / _least_time(lambda: rows @ weight.T),
            4 * heads * size * (_TOKENS**2 / 2) / attending,
            2 * sum(each.numel() for each in linear),
            4 * heads * size * layers,
        )

    def seconds(self, tokens: float, pairs: float, backward: bool) -> float:
        """Backward, frozen weights take one more product, and attention five where forward it took two."""
        linear, attention = (
            tokens * self.flops_a_token / self.matrix_flops,
            pairs * self.flops_a_pair / self.attention_flops,
        )
        return 2 * linear + 3.5 * attention if backward else linear + attention


def _least_time(work: Callable[[], object]) -> float:
    def timed() -> float:
        began = now()
        work()
        return now() - began

    return min(timed() for _ in range(_TRIES))
