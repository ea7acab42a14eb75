"""Models and adapters that aren't as they should be, or where they were."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, T5Config

from dispatchlab.errors import InputError
from dispatchlab.lm.adapter_loading import load_adapter_weights
from dispatchlab.lm.end_token import untrained_end_warning
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import check_lora, with_new_adapter
from tests.helpers import read_rows
from tests.lm.families import FAMILIES, Marks, briefly, real
from tests.train.runs import steps_logged

QWEN = replace(FAMILIES["Qwen2.5"], architecture="llama")
LORA = {"r": 2, "lora_alpha": 4, "target_modules": "all-linear"}
ONE_TASK = ["shipment", "--tier", "easy", "--episodes", 1]


@pytest.fixture
def train_briefly(cli, tmp_path, tiny_dir):
    return lambda model, run, *more: cli(
        "train", *briefly(tmp_path), "--model", model, "--output-dir", run, *more
    )


def with_added_eos(folder):
    family = replace(QWEN, marks=Marks("<|endoftext|>"))
    tokenizer = family.tokenizer()
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>"})
    return family.save(folder, tokenizer=tokenizer)


def quantised_by_awq(folder):
    config = QWEN.save(folder) / "config.json"
    awq = {"quantization_config": {"quant_method": "awq"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | awq))
    return folder


def test_weights_that_need_a_missing_library_are_refused_first(cli, train_briefly, tmp_path, run):
    model = quantised_by_awq(tmp_path / "model")
    result = train_briefly(model, run, "--dry-run")
    assert result.code == 2 and "is stored in awq" in result.err
    assert "is stored in awq" in cli("doctor", "--profile", "cpu", "--model", model).out


def with_an_encoder(folder):
    T5Config().save_pretrained(folder)
    QWEN.tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_added_eos, "writes <|im_end|>, which is token"),
        (with_an_encoder, "t5, is no causal language model"),
        (replace(QWEN, template=real("llava_next")).save, "its chat template refuses our messages"),
    ],
    ids=["an EOS with no embedding", "an encoder", "a template for images alone"],
)
def test_a_model_that_cannot_train_gets_one_message_first(cli, train_briefly, tmp_path, run, make, message):
    model = make(tmp_path / "model")
    for result in (
        train_briefly(model, run),
        train_briefly(model, run, "--dry-run"),
        cli("eval", *ONE_TASK, "--policy", f"model:{model}"),
    ):
        assert (result.code, result.err.count("\n"), run.exists()) == (2, 1, False) and message in result.err
    doctor = cli("doctor", "--profile", "cpu", "--model", model)
    assert doctor.code == 1 and message in doctor.out.partition("to change")[2]


def test_a_padding_token_with_no_embedding_is_not_used(train_briefly, tmp_path, run):
    tokenizer = QWEN.tokenizer()
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    padded = ["--set=warmstart_batch=3", "--set=micro_batch=3", "--set=update=flat"]
    assert train_briefly(QWEN.save(tmp_path / "model", tokenizer=tokenizer), run, *padded).code == 0
    assert steps_logged(run, "phase1") == [1, 2]


def test_an_end_of_turn_that_was_never_trained_gets_a_warning(train_briefly, tmp_path, run):
    tokenizer = QWEN.tokenizer()
    model = QWEN.model(vocab_size=len(tokenizer) + 40)
    healthy = PretrainedModel.open(str(QWEN.save(tmp_path / "healthy", model)))
    assert untrained_end_warning(healthy, model) is None
    rows = model.lm_head.weight.data
    rows[len(tokenizer) :] = rows[tokenizer.eos_token_id] + 1e-4 * torch.randn_like(rows[len(tokenizer) :])
    out = train_briefly(QWEN.save(tmp_path / "model", model), run, "--max-steps", 1).out
    assert (
        out.count("may never learn to stop") == 1 and "<|im_end|>, which the model can't tell from 40" in out
    )


def test_a_model_with_no_template_or_no_thinking_is_told_so(train_briefly, tmp_path, run):
    out = train_briefly(
        FAMILIES["a base model"].save(tmp_path / "model"), run, "--dry-run", "--set=thinking=true"
    ).out
    assert "has no chat template" in out and "has no thinking to turn on" in out


def test_a_recipes_lora_keeps_to_the_language_model_too(tmp_path):
    base = PretrainedModel.open(str(FAMILIES["Gemma 3"].save(tmp_path)))
    lora = LORA | {"target_modules": ["q_proj", "v_proj"], "exclude_modules": ["0.self_attn.q_proj"]}
    check_lora(lora, base.skeleton())
    names = with_new_adapter(base.load("fp32"), lora, seed=0).targeted_module_names
    assert len(names) == 3 and all("language_model" in each for each in names)
    with pytest.raises(InputError, match="unknown linear layer 'fc1'"):
        check_lora(LORA | {"target_modules": ["fc1"]}, base.skeleton())


def spoilt(change):
    def save(folder, family):
        get_peft_model(family.model(), LoraConfig(**LORA)).save_pretrained(folder)
        tensors = load_file(folder / "adapter_model.safetensors")
        change(tensors, min(tensors))
        save_file(tensors, folder / "adapter_model.safetensors")

    return save


def of_the_vision_class(folder, family):
    """As Unsloth wrote Qwen3.5's."""
    get_peft_model(family.model(), LoraConfig(r=2, target_modules=["q_proj", "up_proj"])).save_pretrained(
        folder
    )


@pytest.mark.parametrize(
    ("name", "save", "cause"),
    [
        ("Qwen3.5", of_the_vision_class, "the model has no place for base_model.model.model.language_model"),
        ("Qwen2.5", spoilt(dict.pop), "it has no weights for"),
        (
            "Qwen2.5",
            spoilt(lambda tensors, key: tensors.update({key: torch.zeros(2, 3)})),
            "has another shape",
        ),
    ],
    ids=["other names", "a missing weight", "another shape"],
)
def test_an_adapter_that_does_not_load_whole_is_an_error_everywhere(
    cli, train_briefly, tmp_path, run, name, save, cause
):
    model, adapter = FAMILIES[name].save(tmp_path / "model"), tmp_path / "adapter"
    save(adapter, FAMILIES[name])
    config = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(config | {"base_model_name_or_path": str(model)}))
    for result in (
        cli("eval", *ONE_TASK, "--policy", f"model:{adapter}"),
        train_briefly(model, run, "--init-from", adapter, "--dry-run"),
    ):
        assert result.code == 2 and cause in result.err
    resumed = with_new_adapter(PretrainedModel.open(str(model)).load("fp32"), LORA, seed=0)
    with pytest.raises(InputError, match=cause):
        load_adapter_weights(resumed, adapter)


def test_such_an_adapter_is_not_exported_as_the_base_model(cli, finished, tmp_path):
    path = finished / "phase4/adapter/adapter_model.safetensors"
    save_file(
        {key.replace(".layers.", ".language_model.layers."): each for key, each in load_file(path).items()},
        path,
    )
    result = cli("export", finished, "-o", tmp_path / "out")
    assert result.code == 2 and "doesn't fit" in result.err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_run_goes_on_where_it_was_moved_together_with_its_model(cli, train_briefly, tmp_path):
    old, new = tmp_path / "old", tmp_path / "elsewhere/new"
    assert train_briefly(QWEN.save(old / "models/tiny"), old / "runs/mine", "--max-steps", 1).code == 0
    shutil.move(old, new)
    run, model = new / "runs/mine", new / "models/tiny"
    assert cli("eval", *ONE_TASK, "--policy", f"model:{run}").code == 0
    assert cli("export", run, "-o", tmp_path / "out").code == 0

    renamed = model.rename(tmp_path / "renamed")
    lost = cli("eval", *ONE_TASK, "--policy", f"model:{run}")
    assert lost.code == 2 and f"its base model {old}/models/tiny is gone" in lost.err
    other = QWEN.save(tmp_path / "tiny", QWEN.model(initializer_range=0.2))
    assert "model was" in train_briefly(other, run).err
    assert "going on from step 1" in train_briefly(renamed, run).out
    assert cli("eval", *ONE_TASK, "--policy", f"model:{run}").code == 0

    for path in run.glob("*/config.json"):  # as stages were stored before they had a digest
        path.write_text(json.dumps(json.loads(path.read_text()) | {"model_digest": None}))
    shutil.rmtree(run / "base")
    assert "phase1: finished" in train_briefly(shutil.move(renamed, new / "renamed"), run, "--dry-run").out


@pytest.mark.slow
def test_thinking_is_kept_from_training_to_eval_and_the_export(cli, train_briefly, tmp_path, run):
    model = FAMILIES["Qwen3.5"].save(tmp_path / "model")
    by_reply = ["--set=credit=reply", "--set=states=1", "--set=imitation=1", "--max-steps", 1]
    assert train_briefly(model, run, "--set=thinking=true", *by_reply).code == 0
    assert "thinking was True, now False" in train_briefly(model, run, *by_reply).err

    def first_reply(*flags):
        cli(
            "eval",
            *ONE_TASK,
            "--policy",
            f"model:{run}",
            "--max-reply-tokens",
            150,
            "-o",
            tmp_path / "a.jsonl",
            *flags,
        )
        return read_rows(tmp_path / "a.jsonl")[0]["replies"][0]

    # A random model never closes the thought that its prompt opened.
    assert first_reply().startswith("<think>") and not first_reply("--no-thinking").startswith("<think>")
    assert cli("export", run, "-o", tmp_path / "out").code == 0
    prompt = AutoTokenizer.from_pretrained(tmp_path / "out").apply_chat_template(
        [{"role": "user", "content": "?"}], add_generation_prompt=True, tokenize=False
    )
    assert prompt.endswith("assistant\n<think>\n")
