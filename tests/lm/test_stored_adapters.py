"""Adapters that hold no record of their own: checkpoints, and those of the first release."""

import json
import shutil

import pytest
import torch

from dispatchlab.adapters import PROMPT_FILE
from dispatchlab.envs import Prompt
from dispatchlab.errors import InputError
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.stored_model import find_base_model, trained_prompt
from tests.integrations.test_export_sources import save_adapter
from tests.lm.families import FAMILIES, briefly
from tests.tiny import save_tiny, tiny_model
from tests.train.runs import weights

ONE_REPLY = ["shipment", "--tier", "easy", "--episodes", 1, "--mode", "one_shot"]
WARNING = "trained on its model's own chat template"


def change_json(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


def test_a_checkpoint_is_played_with_the_prompt_of_its_stage(finished):
    checkpoint = shutil.copytree(finished / "phase2/adapter", finished / "phase2/checkpoint-77")
    (checkpoint / PROMPT_FILE).unlink()
    change_json(
        finished / "phase2/config.json", lambda each: each["profile"].update(prompt="full", thinking=True)
    )
    assert trained_prompt(checkpoint) == Prompt(style="full", thinking=True)


def test_another_model_of_the_same_name_is_not_taken_for_a_base_that_is_gone(finished, tiny_dir):
    adapter, gone, notes = finished / "phase2/adapter", str(finished / "gone/model"), []
    save_tiny(finished / "model", tiny_model(initializer_range=0.2))
    with pytest.raises(InputError, match="is gone"):
        find_base_model(gone, adapter, notes.append)
    right = shutil.copytree(tiny_dir, finished.parent / "model")
    assert find_base_model(gone, adapter, notes.append) == str(right) and str(right) in notes[0]


def test_nor_is_the_adapters_own_export(cli, tiny_dir, tmp_path):
    base = shutil.copytree(tiny_dir, tmp_path / "bases/model")
    adapter = save_adapter(base, tmp_path / "adapter")
    assert cli("export", adapter, "-o", tmp_path / "model").code == 0
    shutil.rmtree(base)
    result = cli("eval", *ONE_REPLY, "--policy", f"model:{adapter}")
    assert result.code == 2 and "is gone. Give" in result.err


@pytest.mark.parametrize("name", FAMILIES)
def test_only_a_family_that_thinks_gets_another_prompt_than_its_own_and_only_with_thinking_off(name):
    tokenizer = FAMILIES[name].tokenizer()
    assert ChatFormat(tokenizer).changes_prompt == FAMILIES[name].thinks
    assert not ChatFormat(tokenizer, thinking=True).changes_prompt


@pytest.mark.slow
def test_a_first_release_run_of_a_family_that_thinks_is_warned_of(cli, tmp_path, run, tiny_dir):
    model = FAMILIES["Qwen3"].save(tmp_path / "model")
    train = ["train", *briefly(tmp_path), "--model", model, "--output-dir", run]
    assert cli(*train, "--phase", "warmstart").code == 0

    def warned(out):
        results = (
            cli(*train, "--dry-run"),
            cli("eval", *ONE_REPLY, "--policy", f"model:{run}"),
            cli("export", run, "--adapter", "-o", tmp_path / out),
        )
        return [(each.code, WARNING in each.out + each.err) for each in results]

    assert warned("current") == [(0, False)] * 3
    (run / "warmstart/adapter" / PROMPT_FILE).unlink()
    change_json(run / "warmstart/config.json", lambda each: each["profile"].pop("thinking"))
    assert warned("released") == [(0, True)] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "flags"),
    [("warmstart", ["--phase", "warmstart"]), ("phase1", ["--init-from", "base", "--set=beta=0.5"])],
)
def test_a_first_release_checkpoint_with_layers_on_the_vision_tower_goes_on(
    cli, tmp_path, tiny_dir, monkeypatch, stage, flags
):
    model, whole, cut = FAMILIES["Gemma 3"].save(tmp_path / "model"), tmp_path / "whole", tmp_path / "cut"
    train = ["train", *briefly(tmp_path), *flags, "--model", model, "--output-dir"]
    with monkeypatch.context() as released:
        released.setattr("dispatchlab.lm.lora._for_language_alone", lambda lora, _: lora)
        assert cli(*train, whole).code == 0
    shutil.copytree(whole, cut)
    (cut / stage / "result.json").unlink()
    shutil.rmtree(cut / stage / "checkpoint-2")
    result = cli(*train, cut)
    assert result.code == 0 and "going on from step 1" in result.out, result.err
    assert torch.equal(weights(cut, stage), weights(whole, stage))
