"""Two machines on loopback, started by the shipped Slurm script and accelerate config."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from accelerate.commands.launch import _validate_launch_command, launch_command_parser
from safetensors.torch import load_file

from tests.conftest import QUICK, RECIPES
from tests.test_install import ROOT
from tests.train.runs import steps_logged

SLURM = {
    "scontrol": "echo 127.0.0.1; echo 127.0.0.1",
    "srun": 'shift; (cd "$SECOND_NODE" && SLURM_NODEID=1 "$@") &\n'
    'SLURM_NODEID=0 "$@"; first=$?; wait $! && exit $first',
}
KEEP_WEIGHTS = """
import os, torch
from peft import get_peft_model_state_dict
from dispatchlab.train.stages.callbacks import CheckpointCallback

def keep(self, args, state, control, model, **_):
    torch.save(get_peft_model_state_dict(model), f"{os.environ['KEPT']}/node{os.environ['GROUP_RANK']}.pt")

CheckpointCallback.on_train_end = keep
"""


@pytest.fixture
def sbatch(tmp_path, tiny_dir):
    """Each node has a checkout of its own, whose entry point also keeps that node's last weights."""
    for node in (tmp_path / "first", tmp_path / "second"):
        shutil.copytree(ROOT / "configs/accelerate", node / "configs/accelerate")
        (node / ".venv").symlink_to(sys.prefix)
        (node / "train").mkdir()
        (node / "train/grpo.py").write_text(KEEP_WEIGHTS + (ROOT / "train/grpo.py").read_text())
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = {"JOB_NODELIST": "nodes", "NNODES": "2", "GPUS_ON_NODE": "1", "JOB_ID": str(os.getpid())}
    environment = os.environ | {f"SLURM_{key}": value for key, value in job.items()}
    environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ACCELERATE_USE_CPU": "1"}
    environment |= {"KEPT": str(tmp_path), "SECOND_NODE": str(tmp_path / "second")}

    def submit(*arguments):
        command = ["bash", "configs/accelerate/train.slurm", *QUICK, "--model", tiny_dir, *arguments]
        options = {"capture_output": True, "text": True, "timeout": 400}
        return subprocess.run(list(map(str, command)), env=environment, cwd=tmp_path / "first", **options)

    return submit


@pytest.mark.slow
def test_two_machines_finish_a_phase_with_equal_weights_and_one_set_of_files(sbatch, tmp_path, run):
    own = ["--set", f"rewards.short.function={RECIPES}/house.py:short", "--set", "val_steps=1"]
    done = sbatch("--phase", 1, "--output-dir", run, *own)
    assert done.returncode == 0, done.stderr
    adapter = load_file(run / "phase1/adapter/adapter_model.safetensors")
    for node in ("node0.pt", "node1.pt"):
        torch.testing.assert_close(dict(torch.load(tmp_path / node)), adapter, atol=0, rtol=0)
    before = load_file(run / "warmstart/adapter/adapter_model.safetensors")
    assert not any(torch.equal(adapter[name], before[name]) for name in adapter)
    assert steps_logged(run, "phase1") == [1, 2]
    assert [path.name for path in run.glob("phase1/checkpoint-*")] == ["checkpoint-2"]
    assert (
        done.stdout.count("phase1: val score") == done.stdout.count("step 1: val score 0.00 on 2 tasks") == 1
    )
    assert len(list(run.glob("phase1/best-*"))) == 1


@pytest.mark.slow
def test_a_folder_that_the_machines_do_not_share_is_refused_before_training(sbatch, tmp_path):
    done = sbatch("--output-dir", "run")
    assert done.returncode != 0
    assert "put --output-dir on a shared file system" in done.stderr
    assert not (tmp_path / "first/run/base").exists()


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs/accelerate").glob("*.yaml")), ids=lambda path: path.stem
)
def test_accelerate_accepts_each_config(path):
    arguments = launch_command_parser().parse_args(["--config_file", str(path), "train/grpo.py"])
    launch, *_ = _validate_launch_command(arguments)
    assert launch.multi_gpu == (launch.num_processes > 1) == (path.stem != "one_gpu")
