"""What `train` refuses before it starts, which profile it picks, and what `doctor` says."""

import os
import re
import subprocess
import sys
from datetime import timedelta

import pytest
import torch

from dispatchlab import extras
from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.extras import installed_version
from dispatchlab.lm.hardware import Gpu
from dispatchlab.train.backends.startup import check_backend, pick_profile
from tests.helpers import read_rows
from tests.servers import mock_server

T4, A100 = Gpu("Tesla T4", 15_800_000_000), Gpu("A100", 42_000_000_000)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a release's metadata, and none of its code, first on the path."""

    def add(name, version):
        (folder := tmp_path / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return add


@pytest.fixture
def plug_in(monkeypatch):
    def report(*cards):
        monkeypatch.setattr("dispatchlab.lm.hardware.has_gpu", lambda: bool(cards))
        monkeypatch.setattr("dispatchlab.lm.hardware.gpus", lambda: list(cards))
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: T4 not in cards)

    return report


@pytest.fixture
def refusal(train, run):
    def refused(*settings):
        result = train(*(word for each in settings for word in ("--set", each)))
        assert (result.code, result.err.count("\n"), run.exists()) == (2, 1, False)
        return result.err

    return refused


@pytest.mark.parametrize(
    ("cards", "settings", "message"),
    [
        ([], ["backend=unsloth"], "Unsloth needs an NVIDIA GPU and the extra `unsloth`"),
        ([], ["sampler=vllm"], "vllm needs a GPU and the extra `vllm`"),
        ([T4], ["precision=bf16"], "this GPU has no bf16"),
        ([T4], ["backend=unsloth", "phase2.beta=0.02"], "KL from the base model"),
        ([A100], ["backend=unsloth", "precision=fp32"], "Unsloth would use bf16"),
        ([A100], ["sampler=vllm", "load_in_4bit=true"], "vllm works only with"),
        ([A100], ["sampler=vllm", "backend=unsloth"], "vllm works only with"),
    ],
)
def test_what_the_hardware_cannot_do_is_refused(plug_in, refusal, cards, settings, message):
    plug_in(*cards)
    assert message in refusal(*settings)


@pytest.mark.parametrize(("extra", "setting"), [("unsloth", "backend=unsloth"), ("vllm", "sampler=vllm")])
def test_a_missing_extra_is_named(plug_in, refusal, extra, setting):
    if installed_version(extra):
        pytest.skip(f"{extra} is installed")
    plug_in(T4)
    assert f'pip install ".[{extra}]"' in refusal(setting)


def test_unsloth_is_refused_for_several_processes(plug_in, refusal, monkeypatch):
    plug_in(T4, T4)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "for several, use --profile gpu" in refusal("backend=unsloth")


def test_an_unsupported_version_is_refused(install, refusal):
    install("trl", "1.20.0")
    assert "trl 1.20.0 is installed, but only ==1.15.0 is supported" in refusal()


def test_the_hardware_picks_the_profile(plug_in, install, monkeypatch):
    def picked(*cards):
        plug_in(*cards)
        return pick_profile()[0]

    install("unsloth", "2026.10.9")
    install("unsloth-zoo", "2026.10.9")
    assert [picked(), picked(T4), picked(A100)] == ["cpu", "colab", "gpu"]
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert picked(T4, T4) == "gpu"


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(401, "GatedRepo", "is gated. Accept its terms"), (404, "RepoNotFound", "Check the spelling")],
)
@pytest.mark.slow
def test_a_gated_or_misspelt_model_gets_one_message(tmp_path, status, code, message):
    with mock_server(lambda *_: (status, {}), [("X-Error-Code", code)]) as hub:
        environment = os.environ | {
            "HF_HUB_OFFLINE": "0",
            "HF_ENDPOINT": hub,
            "HF_HOME": str(tmp_path / "hf"),
        }
        command = [sys.executable, "-m", "dispatchlab", "train", "--profile", "cpu", "--model", "some/model"]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert message in done.stderr
    assert not (tmp_path / "runs").exists()


def test_doctor_shows_the_machine_and_finds_nothing_to_change(cli, tiny_dir, plug_in):
    plug_in()
    result = cli("doctor", "--model", tiny_dir)
    assert result.code == 0
    for line in (
        r"\[train\] .*trl 1\.15\.0",
        "profile +cpu, since no GPU",
        r"memory +about \d",
        r"speed +\d+ ms a sampling pass",
        r"time +about .* for the phases",
        "change +nothing",
    ):
        assert re.search(line, result.out)


def test_doctor_says_what_to_change(cli, tiny_dir, plug_in):
    plug_in(Gpu("small", 1_200_000_000))
    crowded = cli("doctor", "--model", tiny_dir, "--set", "val_batch=1000", "--set", "val_tasks=1000")
    assert crowded.code == 1 and re.search(r"to change +--set val_batch=\d+", crowded.out)
    plug_in()
    assert "needs an NVIDIA GPU" in cli("doctor", "--profile", "colab").out


def test_doctor_finds_a_share_that_is_too_small_for_vllm(cli, tiny_dir, plug_in, install):
    plug_in(Gpu("small", 3_000_000_000))
    install("vllm", "0.31.0")
    assert "--set vllm_memory=0.35" in cli("doctor", "--model", tiny_dir, "--set", "sampler=vllm").out


def test_a_dry_run_counts_the_tokens_that_the_warm_start_then_trains_on(train, finished_once):
    out = train("--dry-run").out
    steps, episodes, tokens = re.search(
        r"warmstart: (\d+) steps; (\d+) episodes, about ([\d,]+)", out
    ).groups()
    rows = read_rows(finished_once / "warmstart/metrics.jsonl")
    assert (int(steps), int(episodes)) == (len(rows), len(rows))
    assert int(tokens.replace(",", "")) == rows[-1]["num_tokens"]
    assert "phase3: 2 steps; 12 episodes, about" in out


@pytest.fixture
def driver(tmp_path, monkeypatch, plug_in):
    """An `nvidia-smi` that sees a card, beside a CUDA 13 build of torch that doesn't."""

    def install(version):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{version}, Tesla T4'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    plug_in()
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.parametrize(
    ("version", "advice"),
    [("550.54.15", "whl/cu126"), ("470.82.01", "Update the driver"), ("580.65.06", "access to the card")],
)
def test_a_card_that_torch_cannot_use_is_named_with_its_remedy(driver, refusal, cli, version, advice):
    driver(version)
    for message in (refusal(), cli("doctor").out, cli("train", "--dry-run").err):
        assert f"Tesla T4 with driver {version}" in message and advice in message


def test_accelerates_launcher_does_not_hide_such_a_card(driver, refusal, monkeypatch):
    driver("550.54.15")
    monkeypatch.setenv("ACCELERATE_USE_CPU", "False")  # as it sets this for one process
    assert "Tesla T4" in refusal()


def test_the_cpu_can_still_be_asked_for_beside_such_a_card(driver, monkeypatch):
    driver("550.54.15")
    check_backend(load_profile("cpu"), load_curriculum("shipment"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pick_profile()[0] == "cpu"


@pytest.mark.parametrize(("flags", "seconds"), [([], 7200), (["--set", "trainer.ddp_timeout=60"], 60)])
def test_the_processes_group_is_made_with_a_long_time_out(train, monkeypatch, flags, seconds):
    from dispatchlab.train.stages import curriculum_run

    given, state = {}, curriculum_run.PartialState
    monkeypatch.setattr(curriculum_run, "PartialState", lambda **each: given.update(each) or state(**each))
    assert train("--dry-run", *flags).code == 0
    assert given["timeout"] == timedelta(seconds=seconds)


def test_only_the_dashboard_needs_weights_and_biases(cli, monkeypatch):
    monkeypatch.setattr(
        extras, "installed_version", lambda name: None if "wandb" in name else installed_version(name)
    )
    assert extras.problem_with("train") is None
    result = cli("dashboard", "--dry-run")
    assert result.code == 2 and "wandb is not installed" in result.err


def test_a_run_may_change_between_the_two_colab_profiles():
    with_unsloth, plain = (load_profile(name).model_dump() for name in ("colab", "colab_plain"))
    assert {key for key in plain if plain[key] != with_unsloth[key]} == {"name", "backend", "load_in_4bit"}
