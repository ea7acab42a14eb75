"""What `export` starts from: stages, checkpoints, bare adapters, and base models of several kinds."""

import json
import shutil

import pytest
import torch
from huggingface_hub import ModelCard
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from dispatchlab.adapters import ADAPTER_FILES, record_prompt, recorded_prompt
from dispatchlab.envs import Prompt
from tests.tiny import save_tiny, tiny_model

IDS = torch.tensor([[1, 5, 9, 40, 77]])


def save_adapter(base, folder):
    """As PEFT writes one, with no word from dispatchlab."""
    torch.manual_seed(0)
    lora = LoraConfig(r=2, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora).save_pretrained(folder)
    return folder


def logits(model, adapter=None):
    loaded = AutoModelForCausalLM.from_pretrained(model)
    # In eval mode, bitsandbytes rounds to bf16 on a CPU that has it.
    return (PeftModel.from_pretrained(loaded, adapter) if adapter else loaded).train()(IDS).logits


def assert_alike(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("part", ["phase2", "phase2/adapter"])
def test_a_stage_or_its_adapter_exports_as_that_stage_of_its_run(cli, finished_once, tmp_path, part):
    cli("export", finished_once, "--stage", "phase2", "-o", tmp_path / "by_flag")
    assert "after phase2" in cli("export", finished_once / part, "-o", tmp_path / "by_path").err
    for file in (tmp_path / "by_flag").iterdir():
        assert file.read_bytes() == (tmp_path / "by_path" / file.name).read_bytes()


def test_a_checkpoint_claims_no_score_of_its_stage(cli, finished, tmp_path):
    checkpoint = shutil.copytree(finished / "phase2/adapter", finished / "phase2/checkpoint-77")
    assert cli("export", checkpoint, "-o", tmp_path / "model").code == 0
    card = (tmp_path / "model/README.md").read_text()
    assert ("| phase1 |" in card, "| phase2 |" in card) == (True, False)
    assert "after step 77 of phase2, have not been scored" in card


def test_any_adapter_is_merged_and_its_card_claims_nothing(cli, tiny_dir, tmp_path):
    adapter = save_adapter(tiny_dir, tmp_path / "adapter")
    record_prompt(adapter, Prompt(style="full", system="Be brief.\n```\n<b>"))
    assert "Copy any licence" in cli("export", adapter, "-o", tmp_path / "model").err
    assert_alike(logits(tmp_path / "model"), logits(tiny_dir, adapter))
    assert recorded_prompt(tmp_path / "model") == recorded_prompt(adapter)
    card = (tmp_path / "model/README.md").read_text()
    assert "training data is unknown" in card
    assert "````text\nBe brief.\n```\n<b>\n````" in card


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b" \n"])
def test_an_exported_adapter_passes_on_its_task_scores_and_terms(cli, finished_once, tmp_path, line_end):
    cli("export", finished_once, "--adapter", "-o", tmp_path / "adapter")
    card = tmp_path / "adapter/README.md"
    card.write_bytes((card.read_bytes() + b"No commercial use.\n").replace(b"\n", line_end))
    assert cli("export", tmp_path / "adapter", "-o", tmp_path / "model").code == 0
    after = ModelCard.load(tmp_path / "model/README.md")
    assert after.data["dispatchlab_tasks"]["env"] == "shipment"
    assert after.text.partition("## Scores")[2].split() == card.read_text().partition("## Scores")[2].split()


@pytest.mark.parametrize("flags", [[], ["--adapter"]])
def test_model_names_the_new_place_of_a_base_model(cli, tiny_dir, tmp_path, flags, monkeypatch):
    adapter = save_adapter(shutil.copytree(tiny_dir, tmp_path / "old"), tmp_path / "adapter")
    (tmp_path / "old").rename(tmp_path / "new")
    lost = cli("export", adapter, *flags, "-o", tmp_path / "lost")
    assert (lost.code, "--model" in lost.err) == (0 if flags else 2, True)
    monkeypatch.chdir(tmp_path)
    assert cli("export", adapter, *flags, "--model", "new", "-o", tmp_path / "out").code == 0
    monkeypatch.undo()
    assert_alike(logits(tmp_path / "out"), logits(tiny_dir, adapter))


def test_a_run_that_moved_with_its_model_needs_no_flag(train, cli, tiny_dir, tmp_path):
    model = shutil.copytree(tiny_dir, tmp_path / "old/model")
    train("--model", model, "--output-dir", tmp_path / "old/run", "--phase", "warmstart", "--max-steps", 1)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert "Warning" not in cli("export", moved / "run", "-o", tmp_path / "out").err
    assert_alike(logits(tmp_path / "out"), logits(tiny_dir, moved / "run/warmstart/adapter"))


def test_another_base_model_is_warned_of_or_refused(cli, finished_once, tmp_path):
    other = save_tiny(tmp_path / "other", tiny_model(initializer_range=0.2))
    assert "not those that" in cli("export", finished_once, "--model", other, "-o", tmp_path / "a").err
    shallow = save_tiny(tmp_path / "shallow", tiny_model(num_hidden_layers=1))
    for flags in ([], ["--adapter"]):
        result = cli("export", finished_once, *flags, "--model", shallow, "-o", tmp_path / "b")
        assert (result.code, "doesn't fit" in result.err, (tmp_path / "b").exists()) == (2, True, False)


def test_a_model_stored_in_4_bits_is_merged_into_plain_weights(cli, tmp_path):
    pytest.importorskip("bitsandbytes")
    plain = save_tiny(tmp_path / "plain", tiny_model(hidden_size=64, intermediate_size=128, head_dim=16))
    nf4 = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    small = AutoModelForCausalLM.from_pretrained(plain, quantization_config=nf4, device_map="cpu")
    stored = save_tiny(tmp_path / "bnb-4bit", small)
    adapter = save_adapter(plain, tmp_path / "adapter")
    assert cli("export", adapter, "--model", stored, "-o", tmp_path / "model").code == 0
    assert "quantization_config" not in json.loads((tmp_path / "model/config.json").read_text())
    assert_alike(logits(tmp_path / "model"), logits(stored, adapter))


def test_weights_that_cannot_be_dequantised_are_refused_with_advice(cli, tiny_dir, finished_once, tmp_path):
    config = shutil.copytree(tiny_dir, tmp_path / "awq") / "config.json"
    awq = {"quantization_config": {"quant_method": "awq"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | awq))
    result = cli("export", finished_once, "--model", config.parent, "-o", tmp_path / "model")
    assert (result.code, "quantised by awq" in result.err) == (2, True)


def test_the_merge_leaves_a_gpu_alone(cli, finished_once, tmp_path, monkeypatch):
    monkeypatch.setattr("dispatchlab.lm.loading.has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: pytest.fail("the GPU was asked for"))
    assert cli("export", finished_once, "-o", tmp_path / "model").code == 0


@pytest.mark.parametrize(
    ("part", "flags", "cause"),
    [
        ("phase1/adapter", ["--stage", "phase2"], "is one adapter"),
        ("phase1", ["--stage", "phase2"], "is the folder of phase1"),
        ("best", [], "val_steps"),
        ("nowhere", [], "not a run folder"),
        ("phase3/adapter", [], "damaged"),
    ],
)
def test_a_source_that_will_not_do_is_refused(cli, finished, tmp_path, part, flags, cause):
    (finished / "phase3/adapter" / ADAPTER_FILES[1]).write_bytes(b"cut short")
    result = cli("export", finished / part, *flags, "-o", tmp_path / "model")
    assert (result.code, cause in result.err, (tmp_path / "model").exists()) == (2, True, False)
