import shutil

import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import read_rows

QUICK = ["--profile", "cpu", "--set", "val_tasks=2", "--set", "precision=fp32", "--set", "warmstart.steps=20"]
QUICK += ["--set", "steps=100", "--set", "step_factor=0.02"]


def weights(run, stage):
    tensors = load_file(run / stage / "adapter/adapter_model.safetensors")
    return torch.cat([tensor.flatten() for _, tensor in sorted(tensors.items())])


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def steps_logged(run, stage):
    return [row["step"] for row in read_rows(run / stage / "metrics.jsonl")]


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def train(cli, tiny_dir, run):
    return lambda *arguments: cli("train", *QUICK, "--model", tiny_dir, "--output-dir", run, *arguments)


@pytest.fixture(scope="session")
def finished_once(tiny_dir, tmp_path_factory):
    from dispatchlab.cli import main

    folder = tmp_path_factory.mktemp("finished") / "run"
    with pytest.raises(SystemExit, match="0"):
        main(["train", *QUICK, "--model", str(tiny_dir), "--output-dir", str(folder)])
    return folder


@pytest.fixture
def finished(finished_once, run):
    """A whole run, moved from where it was made to the folder that `train` uses."""
    return shutil.copytree(finished_once, run)
