"""The vLLM sampler, as far as a CPU can run it. `make test-backends` gives it a process of its own.

vLLM's engine needs a GPU, so these tests stop where it would start. All that goes into it and comes out
of it passes through the installed library's own classes.
"""

import inspect
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec

import pytest

if not find_spec("vllm"):
    pytest.skip("run by `make test-backends`", allow_module_level=True)

import torch
import vllm
from mistral_common.integrations.chat_templates.chat_templates import generate_chat_template
from mistral_common.tokens.tokenizers.base import TokenizerVersion
from vllm.logprobs import append_logprobs_for_next_position, create_sample_logprobs
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.request import Request as EngineRequest

from dispatchlab.errors import TrainingError
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.samplers.base import Request
from dispatchlab.lm.samplers.vllm import VllmSampler
from dispatchlab.train.trl_adapter.vllm_engine import LastingVllm
from dispatchlab.train.planning.plan import plan_run
from dispatchlab.train.planning.request import Request as TrainRequest
from dispatchlab.train.stages.curriculum_run import CurriculumRun
from tests.conftest import QUICK
from tests.lm.families import FAMILIES
from tests.lm.test_templates import ANSWERS, assert_served_as_trained, chat_of
from tests.train.runs import stage_run
from dataclasses import replace

SAMPLER = VllmSampler(None, frozenset({2, 7}), temperature=0.7)
REQUESTS = [Request(slot, (5, 6), 3, f"seed {slot}") for slot in range(2)]


@pytest.fixture
def started(monkeypatch):
    """The arguments of each `LLM` that is made. Its constructor is cut short before it needs a GPU."""
    calls, signature = [], inspect.signature(vllm.LLM)

    def keep_arguments(self, **arguments):
        signature.bind(**arguments)
        calls.append(arguments)

    monkeypatch.setattr(vllm.LLM, "__init__", keep_arguments)
    monkeypatch.setattr(LastingVllm, "_engines", {})
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.setenv(name, "")  # so that what TRL sets is undone
        monkeypatch.delenv(name)
    return calls


@pytest.fixture
def build(tiny_dir, run):
    def trainer(phase):
        planned = stage_run(
            f"phase{phase}", tiny_dir, run, "sampler=vllm", "vllm_memory=0.25", "precision=bf16"
        )
        return replace(planned, backend=replace(planned.backend, longest_episode=3000)).build_trainer()

    return trainer


def test_all_phases_share_one_engine_whose_arguments_vllm_accepts(build, started):
    first, second = build("1"), build("3")
    assert first.vllm_generation.llm is second.vllm_generation.llm
    (arguments,) = started
    engine = vllm.EngineArgs(**arguments)
    assert (engine.gpu_memory_utilization, engine.create_model_config().max_model_len) == (0.25, 3000)
    assert first.vllm_importance_sampling_mode == "token_truncate"


def test_an_engine_that_finds_no_room_names_the_setting(build, started, monkeypatch):
    def no_room(*_, **__):
        raise ValueError("No available memory for the cache blocks.")

    monkeypatch.setattr(vllm.LLM, "__init__", no_room)
    with pytest.raises(TrainingError, match="vllm_memory"):
        build("1")


def test_vllm_gets_the_merged_weights_and_the_base_model_stays_as_it_was(build, started):
    trainer = build("1")
    for each in trainer.model.parameters():
        if each.requires_grad:
            each.data.normal_(std=0.05)
    before = deepcopy(trainer.model.state_dict())
    sent = dict(trainer.vllm_generation._iter_named_params())
    torch.testing.assert_close(trainer.model.state_dict(), before, atol=0, rtol=0)
    merged = trainer.model.merge_and_unload().state_dict()
    torch.testing.assert_close(sent, {name: merged[name] for name in merged if "_proj" in name})


def test_generate_takes_our_arguments_and_each_rollout_has_its_own_seed():
    arguments = SAMPLER.arguments(REQUESTS)
    inspect.signature(vllm.LLM.generate).bind(None, **arguments)
    first, second = arguments["sampling_params"]
    assert first.seed != second.seed
    assert first.seed == SAMPLER.arguments(REQUESTS[:1])["sampling_params"][0].seed
    assert (first.temperature, first.top_p, first.top_k, first.repetition_penalty) == (0.7, 1, 0, 1)


@pytest.mark.parametrize(("drawn", "kept"), [([9, 7, 9], 2), ([2, 9], 1), ([9, 8, 9, 8], 3)])
def test_vllms_scheduler_ends_a_reply_where_our_samplers_do(drawn, kept):
    (settings,) = SAMPLER.arguments(REQUESTS[:1])["sampling_params"]
    running = EngineRequest("0", list(REQUESTS[0].context), settings, None)
    logprobs = create_sample_logprobs(settings.flat_logprobs)
    for token in drawn:
        running.append_output_token_ids(token)
        append_logprobs_for_next_position(logprobs, [token], [-token / 10], [None], 1, settings.logprobs)
        if check_stop(running, max_model_len=100):
            break
    completion = vllm.CompletionOutput(0, "", list(running.output_token_ids), None, logprobs)
    sample = SAMPLER.read(REQUESTS[0], vllm.RequestOutput("0", None, [5, 6], None, [completion], True))
    assert (sample.ids, sample.finished) == (drawn[:kept], True)
    assert sample.logprobs == [-token / 10 for token in drawn[:kept]]


def test_the_engine_has_room_for_the_largest_phase(tiny_dir, run, started):
    settings = [f"model={tiny_dir}", "sampler=vllm", "precision=bf16", "warmstart.steps=0"]
    plan = plan_run(TrainRequest(QUICK[1], QUICK[3], settings, output_dir=run))
    CurriculumRun(plan).stage_run(plan.stages[1]).build_trainer()
    assert [each.group_size for each in plan.curriculum.phases.values()] == [4, 4, 6, 4]
    assert started[0]["max_num_seqs"] == 6


@pytest.mark.parametrize(
    ("name", "module", "served_as"),
    [
        ("Qwen3.5", "qwen3_5", "Qwen3_5ForConditionalGeneration"),
        ("Gemma 3", "gemma3_mm", "Gemma3ForConditionalGeneration"),
    ],
)
def test_vllm_finds_the_weights_of_a_model_that_also_sees(tmp_path, run, started, name, module, served_as):
    model = FAMILIES[name].save(tmp_path / "model")
    trainer = stage_run("phase1", model, run, "sampler=vllm", "precision=bf16").build_trainer()
    mapper = getattr(import_module(f"vllm.model_executor.models.{module}"), served_as).hf_to_vllm_mapper
    names = [name for name, _ in mapper.apply(trainer.vllm_generation._iter_named_params())]
    assert names and all(each.startswith("language_model.model.layers.") for each in names)


@pytest.mark.parametrize(
    ("version", "sentencepiece"), [("v3", True), ("v3", False), ("v7", False), ("v13", False)]
)
def test_mistrals_real_templates_are_served_as_trained(version, sentencepiece):
    """They come from Mistral's own library, which vLLM installs."""
    template = generate_chat_template(
        sentencepiece, TokenizerVersion(version), False, False, False, None, False, True, None, None, None
    )
    chat = ChatFormat(replace(FAMILIES["Mistral"], template=template).tokenizer())
    assert_served_as_trained(chat, chat_of(ANSWERS))
