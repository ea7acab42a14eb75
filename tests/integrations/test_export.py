import json
import os
import shutil

import pytest
import torch
from huggingface_hub import ModelCard
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.helpers import pack_row, write_rows
from tests.servers import mock_server
from tests.test_install import python
from tests.tiny import tiny_model, tiny_tokenizer

MESSAGES = [{"role": "user", "content": "Status?"}]


def test_the_export_gives_the_logits_of_base_plus_adapter(cli, finished, tiny_dir, tmp_path):
    assert cli("export", finished, "-o", tmp_path / "model").code == 0
    assert not list(tmp_path.glob("model/adapter*"))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    inputs = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_tensors="pt")
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "model")(**inputs).logits
    base = AutoModelForCausalLM.from_pretrained(tiny_dir)
    assert not torch.allclose(merged, base(**inputs).logits, atol=1e-2)
    adapted = PeftModel.from_pretrained(base, finished / "phase4/adapter")(**inputs).logits
    torch.testing.assert_close(merged, adapted, atol=1e-4, rtol=0)
    card = ModelCard.load(tmp_path / "model/README.md")
    score = json.loads((finished / "phase4/result.json").read_text())["val"]["shipment easy"]["score"]
    assert f"| phase4 | 2 | {score:.2f} |" in card.text
    assert str(tiny_dir) not in card.content


def test_the_adapter_alone_in_half_precision_gives_the_same_logits(cli, finished, tiny_dir, tmp_path):
    assert cli("export", finished, "--adapter", "--precision", "fp16", "-o", tmp_path / "small").code == 0
    weights = load_file(tmp_path / "small/adapter_model.safetensors")
    assert {each.dtype for each in weights.values()} == {torch.float16}

    def logits(adapter):
        model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_dir), adapter)
        return model(torch.tensor([[1, 5, 9]])).logits

    torch.testing.assert_close(
        logits(tmp_path / "small"), logits(finished / "phase4/adapter"), atol=2e-3, rtol=0
    )
    assert ModelCard.load(tmp_path / "small/README.md").data.library_name == "peft"
    policy = f"model:{tmp_path / 'small'}"
    assert cli("eval", "shipment", "--tier", "easy", "--episodes", 1, "--policy", policy).code == 0


def test_it_stops_at_the_end_of_turn_though_the_base_model_would_not(train, cli, run, tmp_path):
    tiny_model(eos_token_id=0).save_pretrained(tmp_path / "base")
    tiny_tokenizer(eos="<|endoftext|>").save_pretrained(tmp_path / "base")
    train("--model", tmp_path / "base", "--phase", 1, "--init-from", "base", "--max-steps", 1)
    cli("export", run, "-o", tmp_path / "model")

    def length(folder):
        model = AutoModelForCausalLM.from_pretrained(folder)
        return model.generate(torch.tensor([[1, 5]]), max_new_tokens=6, sequence_bias=[[[2], 99.0]]).shape[1]

    assert (length(tmp_path / "model"), length(tmp_path / "base")) == (3, 8)


def test_the_card_carries_the_datas_licence(train, cli, run, tmp_path):
    rows = [pack_row(f"day{n}") | {"meta": {"route_id": "RouteID_1"}} for n in range(3)]
    tasks = write_rows(tmp_path / "<b>days.jsonl", rows)
    train("--curriculum", "pack_route", "--tasks", tasks, "--phase", 1, "--max-steps", 1)
    tasks.unlink()
    cli("export", run, "-o", tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    assert "CC BY-NC 4.0" in card
    assert "<b>" not in card


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--stage", "phase9"], "unknown finished stage"),
        (["--push", "a/b/c"], "--push a/b/c"),
        ([], "not an empty"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(cli, finished, tmp_path, flags, cause):
    result = cli("export", finished, "-o", tmp_path / "model" if flags else finished, *flags)
    assert (result.code, cause in result.err, (tmp_path / "model").exists()) == (2, True, False)


def test_a_run_with_no_adapter_yet_says_so(cli, finished, tmp_path):
    for stage in finished.glob("[wp]*"):
        shutil.rmtree(stage)
    assert "no stage has finished" in cli("export", finished, "-o", tmp_path / "model").err


@pytest.mark.slow
def test_push_uploads_every_file_to_a_private_repository(finished, tmp_path):
    bodies = {}

    def hub(path, headers, body):
        bodies[step := path.split("?")[0].removesuffix("/main").rpartition("/")[2]] = body
        if step == "preupload":
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            return 200, {"files": [{"path": each["path"], **plain} for each in json.loads(body)["files"]]}
        return 200, {"url": f"{url}/me/model", "commitUrl": f"{url}/me/model/commit/1", "commitOid": "1"}

    with mock_server(hub) as url:
        settings = {
            "HF_ENDPOINT": url,
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "made-up",
            "HF_HUB_DISABLE_XET": "1",
        }
        command = ["export", finished, "-o", tmp_path / "model", "--push", "me/model"]
        python("-c", "from dispatchlab.cli import main; main()", *command, env=os.environ | settings)
    created = json.loads(bodies["create"])
    assert created.get("private") or created["visibility"] == "private"
    sent = {json.loads(line)["value"].get("path") for line in bodies["commit"].splitlines()[1:]}
    assert sent == {path.name for path in (tmp_path / "model").iterdir()}


def test_the_card_owns_up_to_a_start_that_it_does_not_know(train, cli, finished_once, run, tmp_path):
    train("--init-from", finished_once / "phase1", "--phase", 2, "--max-steps", 1)
    cli("export", run, "-o", tmp_path / "model")
    assert "began from an earlier adapter" in (tmp_path / "model/README.md").read_text()


def test_only_the_chosen_stage_needs_its_adapter(cli, finished, tmp_path):
    shutil.rmtree(finished / "phase1/adapter")
    assert "is missing" in cli("export", finished, "-o", tmp_path / "model", "--stage", "phase1").err
    assert cli("export", finished, "-o", tmp_path / "model").code == 0
