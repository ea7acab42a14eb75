import pytest
import torch
from peft import LoraConfig, get_peft_model

from dispatchlab.lm.linear import quicken_linear_layers
from tests.tiny import tiny_model


@pytest.mark.parametrize("tokens", [1, 8, 100])
@pytest.mark.parametrize(
    "settings", [{}, {"use_rslora": True}, {"use_dora": True}, {"lora_dropout": 0.5}], ids=str
)
@pytest.mark.parametrize("kind", ["llama", "qwen2"])
def test_outputs_and_gradients_are_pefts_own(kind, settings, tokens):
    def run(change):
        config = LoraConfig(lora_alpha=4, target_modules="all-linear", init_lora_weights=False, **settings)
        model, ids = get_peft_model(tiny_model(kind), config).train(), torch.arange(tokens)[None]
        change(model)
        logits = model(ids).logits
        adapter = [each for each in model.parameters() if each.requires_grad]
        gradients = torch.autograd.grad(logits.square().mean(), adapter)
        with model.disable_adapter():
            return logits, gradients, model(ids).logits

    torch.testing.assert_close(run(quicken_linear_layers), run(lambda _: None), atol=1e-4, rtol=1e-4)


def test_a_few_rows_in_bf16_are_pefts_own_up_to_rounding():
    config = LoraConfig(target_modules="all-linear", init_lora_weights=False)
    model, ids = get_peft_model(tiny_model().bfloat16(), config), torch.arange(8)[None]
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        stock = model(ids).logits
        quicken_linear_layers(model)
        torch.testing.assert_close(model(ids).logits, stock, atol=0.1, rtol=0)
