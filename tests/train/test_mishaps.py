"""Kills, signals, full disks, second runs and bad gradients."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from dispatchlab.errors import InputError, TrainingError
from dispatchlab.runs import RunFolder, StageFolder
from dispatchlab.stage import Stage
from dispatchlab.train.stages.callbacks import GradientCallback
from tests.conftest import QUICK
from tests.train.runs import before_sampling, snapshot, steps_logged, weights

PHASE4 = ["--phase", 4, "--save-steps", 1]


@pytest.fixture
def before_step_2(finished, monkeypatch):
    """Takes phase 4 away, and has a mishap strike once when it is trained again."""
    RunFolder(finished).move_aside([Stage.phase(4)])

    def arrange(mishap):
        waiting = [mishap]
        before_sampling(
            monkeypatch, lambda trainer: trainer.state.global_step == 1 and waiting and waiting.pop()(trainer)
        )

    return arrange


@pytest.fixture
def recovers(train, finished, finished_once):
    def check():
        assert "going on from step 1" in train(*PHASE4).out
        assert steps_logged(finished, "phase4") == [1, 2]
        assert torch.equal(weights(finished, "phase4"), weights(finished_once, "phase4"))

    return check


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_with_the_weights_of_an_unbroken_one(tiny_dir, run, finished_once):
    moments = [
        "os.rename */base/.config.json*",
        "open */warmstart/checkpoint-1/trainer_state.json",
        "os.rename */warmstart/checkpoint-2/.complete.json*",
        "os.rmdir */warmstart/checkpoint-1",
        "open */warmstart/.adapter.partial/*.safetensors",
        "os.rename */warmstart/.result.json*",
        "open */phase1/checkpoint-2/adapter_config.json",
        "os.rename */phase1/.metrics.jsonl*",
        "open */phase1/checkpoint-2/trainer_state.json",
    ]
    command = [Path(__file__).with_name("killer.py"), ",".join(moments), run, *QUICK, "--model", tiny_dir]
    done = subprocess.run(
        [sys.executable, *map(str, command), "--phase", "1", "--save-steps", "1"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for stage in ("warmstart", "phase1"):
        assert steps_logged(run, stage) == steps_logged(finished_once, stage)
        torch.testing.assert_close(weights(run, stage), weights(finished_once, stage), atol=1e-6, rtol=0)


def test_a_half_written_checkpoint_never_pushes_out_a_whole_one(tmp_path):
    folder = StageFolder(tmp_path)
    for step in (1, 2):
        folder.mark_whole(step)
    (tmp_path / "checkpoint-9").mkdir()
    folder.mark_whole(3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint-2", "checkpoint-3"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly(train, before_step_2, recovers, number):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    before_step_2(lambda _: os.kill(os.getpid(), number))
    result = train(*PHASE4)
    signal.signal(signal.SIGINT, usual)
    assert result.code == 128 + number
    assert "goes on from the last checkpoint" in result.err
    recovers()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("name", ["optimizer.pt", "trainer_state.json"])
@pytest.mark.slow
def test_a_full_disk_is_named_and_damages_nothing(train, finished, before_step_2, recovers, name):
    def fill_up(_):
        (finished / "phase4/checkpoint-2").mkdir()
        (finished / "phase4/checkpoint-2" / name).symlink_to("/dev/full")

    before_step_2(fill_up)
    result = train(*PHASE4)
    assert result.code == 1
    assert "Is the disk full?" in result.err
    recovers()


def test_a_nan_gradient_stops_the_run_and_the_last_good_checkpoint_stays(train, before_step_2, recovers):
    def spoil(trainer):
        next(each for each in trainer.model.parameters() if each.requires_grad).register_hook(
            lambda gradient: gradient * torch.nan
        )

    before_step_2(spoil)
    result = train(*PHASE4)
    assert result.code == 1
    assert "step 2: the gradient is nan" in result.err and "checkpoint-1" in result.err
    recovers()


def test_in_fp16_only_an_unbroken_run_of_overflows_stops_the_run(tmp_path):
    callback = GradientCallback(StageFolder(tmp_path))

    def log(*norms):
        for norm in norms:
            logs = {"loss": 0.0, "grad_norm": norm}
            callback.on_log(SimpleNamespace(fp16=True), SimpleNamespace(global_step=1), None, logs)

    log(*[torch.inf] * 20, 1.0, *[torch.inf] * 20)
    with pytest.raises(TrainingError, match="the gradient is inf"):
        log(torch.inf)


def test_a_second_run_in_the_same_folder_is_refused_and_changes_nothing(train, finished):
    with RunFolder(finished).locked(RunFolder(finished).stamp()):
        before, result = snapshot(finished), train("--restart")
        assert (result.code, snapshot(finished)) == (2, before)
    assert "another run is training in this folder" in result.err


def test_a_plan_is_refused_if_another_run_changed_the_folder_since(finished):
    folder = RunFolder(finished)
    stamp = folder.stamp()
    folder.move_aside([Stage.phase(4)])
    with pytest.raises(InputError, match="has just changed"), folder.locked(stamp):
        pass
