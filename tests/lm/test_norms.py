import pytest
import torch

from dispatchlab.lm.norms import quicken_norms
from tests.tiny import tiny_model


def with_uneven_gains(kind, frozen):
    model = tiny_model(kind)
    torch.manual_seed(0)
    gains = [weight for name, weight in model.named_parameters() if "norm" in name]
    for each in gains:
        each.detach().uniform_(0.5, 2)
        each.requires_grad_(not frozen)
    return model


def logits_and_gradients(model):
    logits = model(torch.arange(40).view(2, 20)).logits
    return logits, torch.autograd.grad(
        logits.square().mean(), [w for w in model.parameters() if w.requires_grad]
    )


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3"])
def test_logits_and_gradients_are_the_stock_norms(kind, frozen):
    model = with_uneven_gains(kind, frozen)
    expected, stock_class = logits_and_gradients(model), type(model.model.norm)
    quicken_norms(model)
    assert (type(model.model.norm) is not stock_class) == frozen
    torch.testing.assert_close(logits_and_gradients(model), expected)


def test_in_bf16_it_stays_within_rounding_of_fp32():
    model = with_uneven_gains("llama", frozen=True)
    hidden = (100 * torch.randn(30, model.config.hidden_size)).bfloat16()
    expected = model.bfloat16().float().model.norm(hidden.float())
    quicken_norms(model.bfloat16())
    torch.testing.assert_close(model.model.norm(hidden).float(), expected, rtol=4 * 2**-8, atol=0)
