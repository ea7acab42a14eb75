"""Linear layers that compute what the stock ones do, in less time."""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn.functional import linear

_FEW_ROWS = range(4, 48)


def _project(rows_NI: Tensor, weight_OI: Tensor, bias_O: Tensor | None) -> Tensor:
    if len(rows_NI) in _FEW_ROWS and rows_NI.is_cpu and rows_NI.dtype == torch.float32 and bias_O is None:
        # A sampling pass is this size. With the weights on the left, BLAS spends no time on repacking them.
        return (weight_OI @ rows_NI.T).T.contiguous()
    return linear(rows_NI, weight_OI, bias_O)


class _Head(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _project(input.flatten(end_dim=-2), self.weight, self.bias).view(*input.shape[:-1], -1)


class _Lora(lora.Linear):
    """Adds the adapter's share in place, where PEFT makes three tensors of the output's size."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.disable_adapters or self.merged:
            return super().forward(x, *args, **kwargs)
        layers: Any = self._modules  # Module.__getattr__ is slow, and this runs hundreds of times a pass
        rows_NI, base = x.flatten(end_dim=-2), layers["base_layer"]
        output_NO = _project(rows_NI, base.weight, base.bias)
        dtype = output_NO.dtype
        if len(rows_NI) < _FEW_ROWS.stop and x.is_cpu and not torch.is_grad_enabled():
            # A tiny product starts three times as fast in fp32. Done in place, it escapes autocast.
            rows_NI, output_NO = rows_NI.float(), output_NO.float()
        for name in self.active_adapters:
            down_RI, up_OR = (layers[half][name].weight.to(output_NO.dtype) for half in ("lora_A", "lora_B"))
            narrow_NR = output_NO.new_empty(len(rows_NI), len(down_RI))
            narrow_NR.addmm_(rows_NI.to(down_RI.dtype), down_RI.T, beta=0)
            output_NO.addmm_(narrow_NR, up_OR.T, alpha=self.scaling[name])
        return output_NO.to(dtype).view(*x.shape[:-1], -1)


def is_plain(layer: nn.Module) -> bool:
    """Whether its weight, its bias and `merge_adapter` are all that it computes with."""
    return type(layer) in (nn.Linear, _Head) or (type(layer) is _Lora and not layer.merged)


def merge_adapter(layer: Any, weight_OI: Tensor) -> None:
    """Add the share of any adapter that is switched on to a copy of the layer's weight."""
    for name in layer.active_adapters if type(layer) is _Lora and not layer.disable_adapters else ():
        down_RI, up_OR = (half[name].weight.to(weight_OI) for half in (layer.lora_A, layer.lora_B))
        weight_OI.addmm_(up_OR, down_RI, alpha=layer.scaling[name])


def quicken_linear_layers(model: Any) -> None:
    """Any LoRA layer with a further feature, such as dropout or DoRA, is left as PEFT made it."""
    if type(head := model.get_output_embeddings()) is nn.Linear:
        head.__class__ = _Head
    for module in model.modules():
        if (
            type(module) is lora.Linear
            and type(module.base_layer) is nn.Linear
            and not (module.lora_variant or any(module.lora_bias.values()))
            and all(isinstance(each, nn.Identity) for each in module.lora_dropout.values())
        ):
            module.__class__ = _Lora
