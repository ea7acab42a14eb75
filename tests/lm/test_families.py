"""Each family of models trains, in one process and in two, resumes exactly and exports what it learned."""

import os
import re
import shutil
import subprocess
import sys
from datetime import datetime

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from benchmarks import two_ranks
from dispatchlab.cli import app
from dispatchlab.envs import play
from dispatchlab.envs.loop import demonstrate
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.policy import model_policy
from dispatchlab.lm.tree.attention import takes_tree
from tests.lm.families import FAMILIES, briefly, one_turn_problems
from tests.test_docs import ROOT
from tests.train.runs import weights

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(tmp_path_factory, tiny_dir):
    folder = tmp_path_factory.mktemp("families")
    for name, family in FAMILIES.items():
        family.save(folder / name / "model")
    return folder


@pytest.fixture(scope="module", params=FAMILIES)
def trained(root, request):
    """The folder of a family's `model`, and of its `run`."""
    folder = root / request.param
    flags = [*briefly(root), "--model", str(folder / "model"), "--output-dir", str(folder / "run")]
    assert not app(["train", *flags], standalone_mode=False)
    return folder


def test_every_layer_of_the_language_model_learns_and_no_other(trained):
    before, after = (
        load_file(trained / "run" / each / "adapter/adapter_model.safetensors")
        for each in ("warmstart", "phase1")
    )
    assert all(tensor.any() and not torch.equal(tensor, after[name]) for name, tensor in before.items())
    assert {re.search(r"layers\.(\d)", name)[1] for name in before} == {"0", "1"}


def test_the_sampler_has_the_logprobs_of_one_plain_pass(trained):
    base, problems = PretrainedModel.open(str(trained / "model")), one_turn_problems()[:2]
    model = base.load("fp32", trained / "run/phase1/adapter")
    on_tree = takes_tree(model, print)
    assert on_tree == FAMILIES[trained.name].on_tree
    policy = model_policy(
        model, base.chat, calibrate(problems, base), "tree" if on_tree else "flat", 1.0, "ab"
    )
    play(problems, policy)
    for tokens in policy.tokens.values():
        ids, written = torch.tensor(tokens.ids), torch.tensor(tokens.written)
        plain = model(input_ids=ids[None]).logits[0, :-1].log_softmax(-1).gather(-1, ids[1:, None])[:, 0]
        assert len(tokens.reply_starts) > 1
        torch.testing.assert_close(
            torch.tensor(tokens.logprobs)[written], plain[written[1:]], atol=1e-4, rtol=0
        )


def test_a_resume_on_another_day_ends_with_the_same_weights(trained, root, cli, run, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls):
            return cls(2099, 1, 1)

    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Later)
    shutil.copytree(trained / "run", run)
    (run / "phase1/result.json").unlink()
    shutil.rmtree(run / "phase1/checkpoint-2")
    result = cli("train", *briefly(root), "--model", trained / "model", "--output-dir", run)
    assert "going on from step 1" in result.out, result.err
    assert torch.equal(weights(run, "phase1"), weights(trained / "run", "phase1"))


def test_the_export_has_the_adapters_logits_and_writes_the_trained_tokens(trained, cli, tmp_path):
    result = cli("export", trained / "run", "-o", tmp_path / "out")
    assert result.code == 0, result.err
    base, messages = (
        PretrainedModel.open(str(trained / "model")),
        demonstrate(one_turn_problems()[0]).messages,
    )
    tokens, tokenizer = base.chat.episode(messages), AutoTokenizer.from_pretrained(tmp_path / "out")
    last_reply = max(place for place, each in enumerate(messages) if each["role"] == "assistant")
    inputs = tokenizer.apply_chat_template(list(messages[:last_reply]), add_generation_prompt=True)
    assert len(tokens.reply_starts) > 1 and inputs["input_ids"] == tokens.ids[: tokens.reply_starts[-1]]

    loader = (
        AutoModelForImageTextToText if trained.name in ("Qwen3-VL", "Mistral 3") else AutoModelForCausalLM
    )
    models = (
        loader.from_pretrained(tmp_path / "out"),
        base.load("fp32", trained / "run/phase1/adapter"),
        base.load("fp32"),
    )
    with torch.no_grad():
        exported, adapted, untrained = (each(input_ids=torch.tensor([tokens.ids])).logits for each in models)
    torch.testing.assert_close(exported, adapted, atol=1e-4, rtol=0)
    assert (exported - untrained).abs().max() > 1e-3


@pytest.fixture(scope="module")
def launch(root):
    """One for all the families, since starting it costs more than they do."""
    models = [root / name / "model" for name in FAMILIES]
    command = [sys.executable, *two_ranks.launch_arguments(models, briefly(root))]
    environment = os.environ | {"ACCELERATE_USE_CPU": "1", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1200)


@pytest.mark.parametrize("name", FAMILIES)
def test_two_ranks_end_with_equal_weights(root, launch, name):
    run = root / name / "model" / two_ranks.RUN
    assert (run / "phase1/result.json").exists(), launch.stderr[-3000:]
    assert two_ranks.ranks_agree(run / "phase1")
    assert not torch.equal(weights(run, "phase1"), weights(run, "warmstart"))


def test_the_manuals_table_has_each_family_as_it_is_tested():
    lines = (ROOT / "docs/models.md").read_text(encoding="utf-8").splitlines()
    rows = {name: cells for name, *cells in (line.strip("| ").split(" | ") for line in lines)}
    for name, family in FAMILIES.items():
        assert rows[name][1:3] == ["tree" if family.on_tree else "flat", "yes" if family.thinks else "no"]
