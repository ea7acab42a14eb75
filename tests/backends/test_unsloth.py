"""The Unsloth back end, as far as a CPU can run it. `make test-backends` gives it a process of its own.

UNSLOTH_ALLOW_CPU, its makers' switch for tests, imports the GPU code with no GPU. The trainers here are the
rewritten ones that a GPU gets. The GPU loader needs CUDA, so its arguments are checked against its signature,
and Unsloth's own CPU loader runs in its place.
"""

import inspect
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

if not (find_spec("unsloth") and os.environ.get("UNSLOTH_ALLOW_CPU")):
    pytest.skip("run by `make test-backends`", allow_module_level=True)

os.environ["UNSLOTH_COMPILE_DISABLE"] = "1"
os.environ["UNSLOTH_COMPILE_LOCATION"] = str(Path(sys.prefix) / "unsloth_compiled")

import unsloth

unsloth.models.rl.patch_trl_disable_gradient_checkpointing()
unsloth.models.rl.patch_trl_rl_trainers()
unsloth.trainer._patch_trl_trainer()

import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from unsloth_zoo.cpu import FastCPUModel

from benchmarks.random_models import TOY, save_random_model
from dispatchlab.config import load_profile
from dispatchlab.envs.task_files import save_tasks
from dispatchlab.errors import InputError
from dispatchlab.lm import unsloth_loading
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import with_new_adapter
from dispatchlab.lm.samplers.base import Request
from dispatchlab.lm.samplers.generate import CachingGenerateSampler
from tests.conftest import QUICK
from tests.helpers import SHIPMENT, read_rows, shipment_problems
from tests.lm.families import FAMILIES
from tests.tiny import tiny_tokenizer
from tests.train.runs import weights

SETTINGS = [
    "precision=fp32",
    "load_in_4bit=true",
    "val_tasks=2",
    "warmstart.steps=2",
    "warmstart_step_factor=1",
]
SETTINGS += ["steps=2", "step_factor=1", "tasks_per_step=2", "rate_factor=1", "warmstart_rate_factor=1"]
SETTINGS += ["prompt=terse", "lora={lora_alpha: 8, target_modules: [q_proj, v_proj, down_proj]}"]
SETTINGS += ["trainer={loss_type: grpo, scale_rewards: group}"]
SETTINGS += ["micro_batch=8"]  # so that prompts of unequal length share a batch
# As the default curriculum has it.
BY_REPLY = ["warmstart.teacher=naive", "imitate_choices=false", "credit=reply", "critic=finish_turn"]
BY_REPLY += ["states=2", "group_size=3", "imitation=1", "trainer={loss_type: dr_grpo, adam_epsilon: 1e-12}"]


def never_write_token_0(path):
    """It becomes the padding, which Unsloth's loss drops. A random model, unlike a real one, draws it."""
    tensors = load_file(path)
    for name, tensor in tensors.items():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            tensor[0] = 0  # so the first feature stays as the embedding sets it
    embedding = tensors["model.embed_tokens.weight"]
    embedding[:, 0], embedding[0, 0] = 0.5, -100
    save_file(tensors, path, {"format": "pt"})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_random_model(tmp_path_factory.mktemp("models") / "qwen2", "qwen2", TOY)
    never_write_token_0(folder / "model.safetensors")
    # Many ways to stop make for many turns. And as in SmolLM2, the padding is the token that ends a turn.
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(2, 60))}))
    stored = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(stored | {"pad_token": "<|im_end|>"}))
    tasks = [each.task.model_copy(update={"turns": 1}) for each in shipment_problems("easy", 8)]
    save_tasks(folder / "tasks.jsonl", SHIPMENT, tasks, "train")
    return folder


def as_flags(settings):
    return [word for each in settings for word in ("--set", each)]


def flags(model, run, *settings):
    words = as_flags([*SETTINGS, *settings])
    words += ["--tasks", str(model / "tasks.jsonl")]
    return [
        "train",
        "--curriculum",
        QUICK[1],
        "--profile",
        "colab",
        "--model",
        str(model),
        "--output-dir",
        str(run),
        *words,
    ]


def train_plainly(model, run, *arguments):
    """In a process that has never imported Unsloth."""
    command = [sys.executable, "-m", "dispatchlab", *flags(model, run, "backend=transformers"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=[[], BY_REPLY], ids=["episode", "reply"])
def runs(model, tmp_path_factory, request):
    from dispatchlab.cli import main

    theirs, ours = (tmp_path_factory.mktemp(name) / "run" for name in ("unsloth", "plain"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dispatchlab.train.grpo.check_backend", lambda *_: None)
        patch.setattr(unsloth_loading, "FastLanguageModel", FastCPUModel)
        patch.setattr(PeftModel, "_unsloth_user_float32", True, raising=False)  # as the GPU loader marks it
        for cap in ("1", "2"):  # with a resume
            with pytest.raises(SystemExit, match="0"):
                main([*flags(model, theirs, *request.param), "--phase", "1", "--max-steps", cap])
    train_plainly(model, ours, "--phase", "1", *as_flags(request.param))
    return theirs, ours


def test_the_gpu_loader_names_each_argument_that_we_pass(model):
    lora = {"r": 4, "lora_alpha": 8, "target_modules": "all-linear"}
    base = PretrainedModel.open(str(model))
    loader = unsloth_loading.UnslothLoader(base, load_profile("colab"), lora)
    fast = unsloth.FastLanguageModel
    assert not issubclass(fast, FastCPUModel)
    # Both take **kwargs, and so would swallow a misspelt name.
    assert {*loader.model_arguments()} <= {*inspect.signature(fast.from_pretrained).parameters}
    assert {*loader.lora_arguments(base.skeleton(), None, 0)} <= {
        *inspect.signature(fast.get_peft_model).parameters
    }


def test_the_trainers_are_unsloths():
    from dispatchlab.train.trl_adapter.trainer import GRPOTrainer
    from dispatchlab.train.stages.warm_start import SFTTrainer

    assert (GRPOTrainer.__name__, SFTTrainer.__name__) == ("UnslothGRPOTrainer", "UnslothSFTTrainer")


@pytest.mark.parametrize("stage", ["warmstart", "phase1"])
def test_it_trains_as_the_plain_back_end_does(runs, stage):
    theirs, ours = (read_rows(run / stage / "metrics.jsonl") for run in runs)
    for key in ("grad_norm", "loss" if stage == "warmstart" else "reward"):
        assert [row[key] for row in theirs] == pytest.approx([row[key] for row in ours], rel=1e-4)
        assert all(row[key] for row in ours)
    assert torch.cosine_similarity(*(weights(run, stage) for run in runs), dim=0) > 0.999


@pytest.mark.parametrize("stage", ["warmstart", "phase1"])
def test_none_of_its_own_defaults_reaches_the_trainer(runs, stage):
    theirs, ours = (json.loads((run / stage / "trainer_arguments.json").read_text()) for run in runs)
    unused = {
        "per_device_eval_batch_size",
        "eval_accumulation_steps",
        "dataset_num_proc",
        "generation_kwargs",
    }
    unused |= {"vllm_importance_sampling_correction"}
    meant = {"output_dir", "gradient_checkpointing_kwargs", "max_length"}
    if stage == "phase1":  # the tree takes a step's rows at once, and Unsloth `micro_batch` of them at a time
        passes = ours["per_device_train_batch_size"] // 8
        ours |= {"per_device_train_batch_size": 8}
        ours |= {"gradient_accumulation_steps": passes, "steps_per_generation": passes}
    assert {key for key in ours if theirs[key] != ours[key]} <= unused | meant
    assert theirs.get("max_length", 8192) == 8192  # the model's context, so that nothing is cut


@pytest.mark.parametrize("runs", [[]], ids=["episode"], indirect=True)
def test_the_plain_back_end_goes_on_from_its_adapter(runs, model):
    assert "phase1: finished" in train_plainly(model, runs[0], "--phase", "2", "--max-steps", "1")
    stored = json.loads((runs[0] / "phase1/adapter/adapter_config.json").read_text())
    assert stored["base_model_name_or_path"] == str(model)


def test_a_model_with_no_token_to_spare_is_refused(tiny_dir):
    base = PretrainedModel.open(str(tiny_dir))
    base.chat.stop_ids |= {tiny_tokenizer().convert_tokens_to_ids("<|endoftext|>")}
    with pytest.raises(InputError, match="no special token to spare"):
        unsloth_loading.reserve_pad_token(base)


@pytest.mark.parametrize(
    ("name", "text_only", "layer"),
    [("Qwen3.5", True, "in_proj_qkv"), ("Gemma 3", False, "q_proj"), ("Phi-3.5", False, "qkv_proj")],
)
def test_it_is_asked_for_the_class_and_the_layers_that_the_plain_back_end_has(
    tmp_path, name, text_only, layer
):
    base = PretrainedModel.open(str(FAMILIES[name].save(tmp_path)))
    lora = {"r": 4, "lora_alpha": 8, "target_modules": "all-linear"}
    loader = unsloth_loading.UnslothLoader(base, load_profile("colab"), lora)
    arguments = loader.model_arguments()
    assert {*arguments} <= {*inspect.signature(unsloth.FastLanguageModel.from_pretrained).parameters}
    assert arguments.get("text_only", False) == text_only
    assert layer in loader.lora_arguments(base.skeleton(), None, 0)["target_modules"]


def test_an_adapter_on_fewer_layers_is_built_as_it_was_stored(tmp_path):
    base = PretrainedModel.open(str(FAMILIES["Phi-3.5"].save(tmp_path / "model")))
    lora, stored = {"r": 4, "lora_alpha": 8, "target_modules": "all-linear"}, ["o_proj", "down_proj"]
    with_new_adapter(base.load("fp32"), lora | {"target_modules": stored}, 0).save_pretrained(
        tmp_path / "old"
    )
    loader = unsloth_loading.UnslothLoader(base, load_profile("colab"), lora)
    assert loader.lora_arguments(base.skeleton(), tmp_path / "old", 0)["target_modules"] == stored


def test_its_decoders_stop_leaving_shared_heads_to_sdpa(monkeypatch):
    for module in (decoders := [unsloth.models.llama, unsloth.models.qwen3]):
        monkeypatch.setattr(module, "SDPA_HAS_GQA", True)  # it raises if Unsloth renames the switch
    unsloth_loading.repeat_shared_heads()
    assert not any(module.SDPA_HAS_GQA for module in decoders)


def test_its_decoder_takes_our_cache_and_reads_only_the_new_tokens(model):
    """Its own code prepares the pass. The kernels that would then run need a GPU."""
    plain = PretrainedModel.open(str(model)).load("fp32")
    sampler, generate, calls = CachingGenerateSampler(plain, frozenset({0}), 1.0), plain.generate, []

    def as_unsloth_prepares_it(**arguments):
        if cache := arguments.get("past_key_values"):
            prepare = unsloth.models.llama._fast_prepare_inputs_for_generation
            calls.append(
                prepare(plain, arguments["input_ids"], arguments["attention_mask"], past_key_values=cache)
            )
        return generate(**arguments)

    plain.generate = as_unsloth_prepares_it
    prompts = [tuple(range(100, 120)), tuple(range(100, 110))]
    replies = sampler.sample([Request(slot, prompt, 3, "") for slot, prompt in enumerate(prompts)])
    sampler.sample([Request(slot, (*prompts[slot], *replies[slot].ids, 7, 8), 1, "") for slot in (0, 1)])
    (inputs,) = calls
    assert inputs["input_ids"].tolist() == [[each.ids[-1], 7, 8] for each in replies]
    assert inputs["position_ids"].tolist() == [[22, 23, 24], [12, 13, 14]]
    assert inputs["past_key_values"][0][0].shape[2] == 22
    assert hasattr(unsloth.models.vision, "unsloth_base_fast_generate")  # by which `takes_a_cache` goes
