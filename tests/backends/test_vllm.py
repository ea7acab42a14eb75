"""The vLLM sampler, as far as a CPU can run it. `make test-backends` gives it a process of its own.

vLLM's engine needs a GPU, so these tests stop where it would start. All that goes into it and comes out
of it passes through the installed library's own classes.
"""

import inspect
from copy import deepcopy
from importlib.util import find_spec

import pytest

if not find_spec("vllm"):
    pytest.skip("run by `make test-backends`", allow_module_level=True)

import torch
import vllm
from vllm.logprobs import append_logprobs_for_next_position, create_sample_logprobs
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.request import Request as EngineRequest

from dispatchlab.errors import TrainingError
from dispatchlab.lm.samplers.base import Request
from dispatchlab.lm.samplers.vllm import VllmSampler
from dispatchlab.train.trl_adapter.vllm_engine import LastingVllm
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
