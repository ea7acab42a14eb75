"""A decoder for sampling alone, made once for each set of weights.

The adapter and the norms' gains are merged into the weights, and the projections that share an input are
fused. So a layer is four matrix products, where PEFT's has 21. Its logits are the model's, up to rounding.
`X` counts the heads of the queries, then those of the keys, and then those of the values.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from dispatchlab.lm.hardware import device_memory
from dispatchlab.lm.linear import is_plain, merge_adapter

_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
_MOST_OF_THE_MEMORY = 1 / 8
"""For the second copy of the weights."""
_USUAL_ROWS = 32


class Heads(NamedTuple):
    queries: int
    keys: int
    size: int
    scale: float


class SamplingPass(Protocol):
    tokens_N: Tensor
    depths_N: Tensor

    def mix(self, layer: int, heads_NXD: Tensor, heads: Heads) -> Tensor:
        """Each node's attention, with its heads side by side."""


class _Product(NamedTuple):
    weight: Tensor
    """Packed for oneDNN, or else with a row for each input."""
    bias_O: Tensor | None

    def __call__(self, rows_NI: Tensor) -> Tensor:
        if self.weight.is_mkldnn:
            rows_NO: Tensor = torch.ops.mkldnn._linear_pointwise(rows_NI, *self, "none", [], "")
            return rows_NO
        return rows_NI @ self.weight if self.bias_O is None else self.bias_O.addmm(rows_NI, self.weight)

    def added_to(self, hidden_NO: Tensor, rows_NI: Tensor) -> Tensor:
        if self.weight.is_mkldnn or self.bias_O is not None:
            return self(rows_NI).add_(hidden_NO)
        return hidden_NO.addmm(rows_NI, self.weight)


class _Layer(NamedTuple):
    query_key_value: _Product
    head_gains: Tensor | None
    """Where the model normalises each head of its queries and keys."""
    output: _Product
    gate_up: _Product
    down: _Product
    epsilon_1: Tensor
    """As `_unit` takes it."""
    epsilon: float


class MergedDecoder:
    """For a model that `can_merge`."""

    @torch.no_grad()
    def __init__(self, model: Any, packed: bool = True, compiled: bool = False) -> None:
        decoder, config, first = model.get_decoder(), model.config, model.get_decoder().layers[0].self_attn
        self._embed, self._rotary = decoder.embed_tokens, decoder.rotary_emb
        head = model.get_output_embeddings()
        self.heads = Heads(
            config.num_attention_heads, config.num_key_value_heads, first.head_dim, first.scaling
        )
        self._signs_XD = self._embed.weight.new_ones(self.heads.queries + 2 * self.heads.keys, first.head_dim)
        self._signs_XD[:, : first.head_dim // 2] = -1
        self._signs_XD[-self.heads.keys :] = 0  # values aren't rotated
        self._packed = packed and _can_pack(self._embed.weight)
        self._halves = _compiled_halves() if compiled else (_before_attention, _after_attention)
        with torch.autocast(model.device.type, enabled=False):
            self._layers = [self._merge(each, config) for each in decoder.layers]
            self._head = self._product(head.weight.detach(), head.bias)
            self._last_gains_H = _gains(decoder.norm)

    def logits(self, nodes: SamplingPass, kept_M: Tensor) -> Tensor:
        before_attention, after_attention = self._halves
        with torch.autocast(kept_M.device.type, enabled=False):
            hidden_NH = self._embed(nodes.tokens_N)
            turns = self._turns(hidden_NH, nodes.depths_N)
            for number, layer in enumerate(self._layers):
                mixed_NH = nodes.mix(number, before_attention(layer, hidden_NH, *turns), self.heads)
                if layer is self._layers[-1]:  # no later layer reads the other nodes
                    hidden_NH = _after_attention(layer, hidden_NH[kept_M], mixed_NH[kept_M])
                else:
                    hidden_NH = after_attention(layer, hidden_NH, mixed_NH)
            return self._head(_unit(hidden_NH, layer.epsilon_1) * self._last_gains_H)

    def _turns(self, hidden_NH: Tensor, depths_N: Tensor) -> tuple[Tensor, Tensor]:
        """The rotary embedding's factors, for a head and for that head with its halves swapped."""
        cos_N1D, sin_N1D = (each.transpose(0, 1) for each in self._rotary(hidden_NH, depths_N[None]))
        return torch.where(self._signs_XD.bool(), cos_N1D, 1), sin_N1D * self._signs_XD

    def _merge(self, layer: Any, config: Any) -> _Layer:
        attention, mlp, gains = layer.self_attn, layer.mlp, None
        if hasattr(attention, "q_norm"):
            norms = zip((attention.q_norm, attention.k_norm), self.heads[:2], strict=True)
            gains = torch.cat([norm.weight.expand(heads, -1) for norm, heads in norms])
        return _Layer(
            self._fuse([attention.q_proj, attention.k_proj, attention.v_proj], layer.input_layernorm),
            gains,
            self._fuse([attention.o_proj]),
            self._fuse([mlp.gate_proj, mlp.up_proj], layer.post_attention_layernorm),
            self._fuse([mlp.down_proj]),
            self._embed.weight.new_tensor([(config.hidden_size * config.rms_norm_eps) ** 0.5]),
            config.rms_norm_eps,
        )

    def _fuse(self, layers: Sequence[Any], norm: nn.Module | None = None) -> _Product:
        """One product for `layers`, which takes `_unit` rows where they read the output of `norm`."""
        weights = [each.weight for each in layers]
        weight_OI = torch.cat(weights)  # the one copy, since new memory is most of a merge's time
        for layer, part_OI in zip(layers, weight_OI.split(list(map(len, weights))), strict=True):
            merge_adapter(layer, part_OI)
        if norm is not None:
            weight_OI *= _gains(norm)
        bias_O = None if layers[0].bias is None else torch.cat([each.bias for each in layers])
        return self._product(weight_OI, bias_O)

    def _product(self, weight_OI: Tensor, bias_O: Tensor | None) -> _Product:
        if not self._packed:
            return _Product(weight_OI.T, bias_O)
        # Or oneDNN lays the weights out anew for each product, which is most of a small one's time.
        return _Product(torch.ops.mkldnn._reorder_linear_weight(weight_OI, _USUAL_ROWS), bias_O)


def _before_attention(layer: _Layer, hidden_NH: Tensor, cos_NXD: Tensor, sin_NXD: Tensor) -> Tensor:
    heads_NXD = layer.query_key_value(_unit(hidden_NH, layer.epsilon_1)).view(cos_NXD.shape)
    size = heads_NXD.shape[2]
    if (gains := layer.head_gains) is not None:
        normalised = heads_NXD[:, : len(gains)]
        normalised.copy_(rms_norm(normalised, [size], eps=layer.epsilon) * gains)
    return (heads_NXD * cos_NXD).addcmul_(heads_NXD.roll(size // 2, -1), sin_NXD)


def _after_attention(layer: _Layer, hidden_NH: Tensor, mixed_NH: Tensor) -> Tensor:
    hidden_NH = layer.output.added_to(hidden_NH, mixed_NH)
    gate, up = layer.gate_up(_unit(hidden_NH, layer.epsilon_1)).chunk(2, dim=-1)
    return layer.down.added_to(hidden_NH, silu(gate).mul_(up))


def _unit(hidden_NH: Tensor, epsilon_1: Tensor) -> Tensor:
    """An RMS norm in three operations. The rest of it is in `_gains`."""
    return hidden_NH / torch.linalg.vector_norm(hidden_NH, dim=-1, keepdim=True).hypot(epsilon_1)  # type: ignore[no-any-return]


def _gains(norm: Any) -> Tensor:
    gains_H: Tensor = norm.weight * len(norm.weight) ** 0.5
    return gains_H


@cache
def _compiled_halves() -> tuple[Any, Any]:
    """The weights are arguments, so one compilation for each shape serves every layer and every step.

    Past torch's limit on compilations, a new shape runs uncompiled. With `fullgraph` it would be an error.
    """
    return torch.compile(_before_attention, dynamic=False), torch.compile(_after_attention, dynamic=False)


def _can_pack(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def can_merge(model: Any) -> bool:
    if model.config.model_type not in _FAMILIES or model.config.hidden_act != "silu":
        return False
    layers = (each for name, each in model.get_decoder().named_modules() if name.endswith("_proj"))
    head = model.get_output_embeddings()
    return isinstance(head, nn.Linear) and all(map(is_plain, [*layers, head]))


def merges(model: Any) -> bool:
    """Unasked, only on a CPU, since it has not been run on a GPU."""
    weights = sum(each.nbytes for each in model.parameters())
    fits: bool = weights <= _MOST_OF_THE_MEMORY * device_memory()
    return model.device.type == "cpu" and fits and can_merge(model)
