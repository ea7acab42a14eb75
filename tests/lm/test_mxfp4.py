"""gpt-oss as it is published, with its experts in MXFP4."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import with_new_adapter
from tests.lm.families import FAMILIES, briefly

IDS = torch.tensor([[101, 205, 309, 140, 177]])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = FAMILIES["gpt-oss"].save(tmp_path_factory.mktemp("mxfp4"))
    tensors = load_file(folder / "model.safetensors")
    for name in [each for each in tensors if each.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        # A block of 32 numbers takes 16 bytes, and shares a power of two.
        blocks = (experts, outputs, inputs // 32)
        tensors[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.full(blocks, 123, dtype=torch.uint8)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "mxfp4"}})
    )
    return folder


def test_it_takes_gradients_and_exports_to_the_same_logits(cli, stored, tmp_path):
    lora = {"r": 2, "target_modules": "all-linear", "init_lora_weights": False}
    model = with_new_adapter(PretrainedModel.open(str(stored)).load("fp32"), lora, seed=0)
    assert {each.dtype for each in model.parameters()} == {torch.float32}
    logits = model(input_ids=IDS).logits
    logits.sum().backward()
    assert all(each.grad.any() for each in model.parameters() if each.requires_grad)
    model.save_pretrained(tmp_path / "adapter")
    result = cli("export", tmp_path / "adapter", "-o", tmp_path / "out")
    assert result.code == 0, result.err
    assert "quantization_config" not in json.loads((tmp_path / "out/config.json").read_text())
    exported = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(exported(IDS).logits, logits, atol=1e-4, rtol=0)


def test_loading_it_in_4_bits_is_refused(cli, stored, tmp_path, run):
    pytest.importorskip("bitsandbytes")
    flags = ["--model", stored, "--set=load_in_4bit=true"]
    result = cli("train", *briefly(tmp_path), *flags, "--output-dir", run, "--dry-run")
    assert result.code == 2 and "is stored in mxfp4" in result.err
    assert "is stored in mxfp4" in cli("doctor", "--profile", "cpu", *flags).out
