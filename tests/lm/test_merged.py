import pytest
import torch
from peft import LoraConfig, get_peft_model

from dispatchlab.lm.linear import quicken_linear_layers
from dispatchlab.lm.tree.kv_cache import CachedPass, KvCache
from dispatchlab.lm.tree.merged import MergedDecoder, merges
from dispatchlab.lm.tree.trie import TokenTree
from tests.tiny import tiny_model

IDS = list(range(5, 45))
KEPT = torch.tensor([3, 39, 3])


def adapted(kind="llama", lora=None, **settings):
    model = tiny_model(kind, **settings)
    for weights in model.parameters():
        if weights.ndim == 1:  # gains start at 1 and biases at 0, which would hide their loss
            weights.data += 0.3 * torch.randn_like(weights)
    options = {"target_modules": "all-linear", "init_lora_weights": False} | (lora or {})
    model = get_peft_model(model, LoraConfig(**options)).eval()
    quicken_linear_layers(model)
    return model


@torch.no_grad()
def both_logits(model, packed=True):
    assert merges(model)
    tree = TokenTree()
    tree.add(IDS)
    merged = MergedDecoder(model, packed).logits(CachedPass(tree, model.device, KvCache(), [0]), KEPT)
    return merged, model(torch.tensor([IDS])).logits[0, KEPT]


@pytest.mark.parametrize("packed", [True, False], ids=["packed", "plain"])
@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "llama", "attention_bias": True, "mlp_bias": True},
        {"kind": "llama", "tie_word_embeddings": True, "lora": {"target_modules": ["v_proj"]}},
        {"kind": "mistral", "sliding_window": None},
        {"kind": "qwen2", "lora": {"use_rslora": True}},
        {"kind": "qwen3"},
    ],
    ids=str,
)
def test_its_logits_are_the_models(settings, packed):
    torch.testing.assert_close(*both_logits(adapted(**settings), packed), atol=1e-4, rtol=0)


def test_it_leaves_the_model_as_it_was_and_a_disabled_adapter_out():
    model = adapted()
    before = {name: each.clone() for name, each in model.state_dict().items()}
    with model.disable_adapter():
        torch.testing.assert_close(*both_logits(model), atol=1e-4, rtol=0)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_in_bf16_it_is_about_as_near_to_fp32_as_the_model_is():
    _, exact = both_logits(adapted())
    merged, own = ((each - exact).abs().mean() for each in both_logits(adapted().bfloat16()))
    assert merged < 2 * own


@pytest.mark.parametrize(
    "settings",
    [
        {"lora": {"use_dora": True}},
        {"lora": {"lora_dropout": 0.1}},
        {"hidden_act": "gelu"},
        {"kind": "gemma"},
    ],
    ids=str,
)
def test_a_model_that_computes_anything_more_is_not_merged(settings):
    assert not merges(adapted(**settings))


def test_weights_that_take_much_of_the_memory_are_not_copied(monkeypatch):
    model = adapted()
    monkeypatch.setattr("dispatchlab.lm.tree.merged.device_memory", lambda: 2 * model.get_memory_footprint())
    assert not merges(model)
