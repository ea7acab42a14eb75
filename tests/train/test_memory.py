"""Running out of memory, and the estimate that should prevent it."""

import re

import pytest
import torch
from transformers.models.llama.modeling_llama import LlamaModel

from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.runs import RunFolder
from dispatchlab.stage import Stage
from dispatchlab.train.backends.footprint import Footprint
from dispatchlab.train.backends.memory import Work, explaining_memory, remedy
from tests.tiny import tiny_model
from tests.train.runs import weights


@pytest.mark.parametrize(
    ("settings", "too_much", "advice"),
    [
        (["sampler=flat"], lambda ids, training: not training and len(ids) > 2, "rollout_batch=2"),
        (["update=flat", "micro_batch=4"], lambda ids, training: training and len(ids) > 2, "micro_batch=2"),
        (["tree_tokens=100000"], lambda ids, training: training and ids.numel() > 1, "tree_tokens=50000"),
    ],
    ids=["sampling", "flat update", "tree update"],
)
@pytest.mark.slow
def test_a_failed_allocation_names_a_setting_and_the_run_goes_on_with_it(
    train, finished, finished_once, monkeypatch, settings, too_much, advice
):
    RunFolder(finished).move_aside([Stage.phase(4)])
    command = ["--phase", 4, "--save-steps", 1, *(word for each in settings for word in ("--set", each))]
    forward = LlamaModel.forward

    def hungry_after_step_1(self, input_ids, **arguments):
        if (finished / "phase4/checkpoint-1").exists() and too_much(input_ids, torch.is_grad_enabled()):
            torch.empty(2**60, dtype=torch.uint8)
        return forward(self, input_ids, **arguments)

    monkeypatch.setattr(LlamaModel, "forward", hungry_after_step_1)
    failed = train(*command)
    assert failed.code == 1
    assert re.findall(r"memory ran out .* --set (\S+)", failed.err) == [advice]
    if advice.startswith("tree_tokens"):  # the tiny episodes fit in one pass either way
        monkeypatch.undo()
    assert "going on from step 1" in train(*command, "--set", advice).out
    ours, theirs = weights(finished, "phase4"), weights(finished_once, "phase4")
    # As a share of what the phase changed, since Adam magnifies the rounding of single tiny gradients.
    assert (ours - theirs).norm() < 1e-3 * (theirs - weights(finished, "phase3")).norm()


@pytest.mark.parametrize("work", Work)
def test_each_remedy_may_change_on_a_resume_and_they_come_to_an_end(finished, work):
    stored = RunFolder(finished).stage(Stage.phase(1)).config()
    profile, tried = stored.profile.model_copy(update={"sampler": "vllm", "micro_batch": 8}), []
    while change := remedy(work, profile, rollouts=16):
        assert change not in tried
        tried.append(change)
        profile = profile.model_copy(update=dict([change]))
    assert tried[-1] == ("load_in_4bit", True)
    assert stored.model_copy(update={"profile": profile}).changes_since(stored) == []


def test_cudas_error_is_explained_and_others_are_left_alone():
    profile = load_profile("gpu")
    with pytest.raises(RuntimeError, match="val_batch=25"), explaining_memory(Work.VAL, profile):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    with (
        pytest.raises(RuntimeError, match=r"^inconsistent tensor size"),
        explaining_memory(Work.VAL, profile),
    ):
        torch.ones(2) @ torch.ones(3)


def test_the_estimate_counts_the_weights_and_its_settings_bring_it_under_the_limit(tiny_dir):
    profile = load_profile("gpu", [f"model={tiny_dir}", "precision=fp32"])
    footprint = Footprint.of(load_curriculum("shipment"), profile, PretrainedModel.open(str(tiny_dir)))
    assert footprint.linear_weights + footprint.other_weights == tiny_model().num_parameters()
    memory = round(footprint.peak(profile, 0)[1]) - 1
    settings = footprint.settings_to_fit(profile, memory, share=1)
    assert settings == {"val_batch": 25}
    assert footprint.settings_to_fit(profile, memory // 100, share=1) is None
