"""The ways that users install and launch."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.conftest import QUICK
from tests.helpers import read_rows
from tests.servers import free_port

ROOT = Path(__file__).parents[1]
FOLDERS = {"src/dispatchlab": "dispatchlab"} | {
    name: f"dispatchlab/{name}" for name in ("configs", "envs", "rewards", "train")
}


def with_path(folder):
    """The environment for a process that also finds the packages in `folder`."""
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    }


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of an sdist, from a copy, so that no stale build folder can help."""
    copy = tmp_path_factory.mktemp("build") / "checkout"
    shutil.copytree(
        ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    python("-m", "build", "--no-isolation", cwd=copy)
    return next(copy.glob("dist/*.whl"))


@pytest.mark.slow
def test_the_wheel_holds_the_whole_tree_under_one_name(wheel):
    expected = {
        f"{package}/{(Path(parent) / name).relative_to(ROOT / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for parent, _, names in os.walk(ROOT / folder)
        for name in names
        if not name.endswith(".pyc")
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.mark.slow
def test_the_wheel_trains_outside_the_checkout(wheel, tiny_dir, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    script = "import dispatchlab.train as t; print(t.__file__); from dispatchlab.cli import main; main()"
    out = python(
        "-c", script, "train", *QUICK, "--model", tiny_dir, "--phase", 1, "--max-steps", 1, cwd=tmp_path
    )
    assert out.startswith(str(tmp_path))
    assert (tmp_path / "runs/quick-tiny/phase1/adapter/adapter_model.safetensors").is_file()


@pytest.mark.slow
def test_accelerate_launches_phase_2_from_nothing(tiny_dir, tmp_path):
    launch = ["-m", "accelerate.commands.launch", ROOT / "train/grpo.py", "--phase", 2, "--max-steps", 3]
    python(*launch, "--model", tiny_dir, "--set", "val_tasks=2", cwd=tmp_path)
    assert all(
        row["grad_norm"] > 0 for row in read_rows(tmp_path / "runs/shipment-tiny/phase2/metrics.jsonl")
    )


@pytest.mark.slow
def test_two_processes_with_a_resume_end_with_the_weights_of_one(cli, tiny_dir, tmp_path):
    arguments = [
        *QUICK,
        "--model",
        tiny_dir,
        "--phase",
        1,
        "--init-from",
        "base",
        "--set",
        "tasks_per_step=2",
    ]
    arguments += ["--set", "tree_tokens=700"]
    for cap in (1, 2):
        launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
        command = [*launch, "--main_process_port", free_port(), ROOT / "train/grpo.py", *arguments]
        environment = os.environ | {"ACCELERATE_USE_CPU": "1"}
        python(*command, "--max-steps", cap, "--output-dir", tmp_path / "two", env=environment, timeout=300)
    cli("train", *arguments, "--output-dir", tmp_path / "one")
    assert (tmp_path / "two/phase1/checkpoint-2/rng_state_1.pth").is_file()
    assert len(read_rows(tmp_path / "two/phase1/metrics.jsonl")) == 2
    one, two = (
        load_file(tmp_path / run / "phase1/adapter/adapter_model.safetensors") for run in ("one", "two")
    )
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)  # a step moves a weight by 1e-4


def test_all_but_models_works_without_the_training_stack(tmp_path):
    for entry in Path(torch.__file__).parents[1].iterdir():
        if not entry.name.startswith(("torch", "transformers", "datasets")):
            (tmp_path / entry.name).symlink_to(entry)

    def run(*arguments):
        script = f"import site; site.addsitedir({str(tmp_path)!r}); from dispatchlab.cli import main; main()"
        return subprocess.run(
            [sys.executable, "-S", "-c", script, *arguments], capture_output=True, text=True
        )

    assert "score 1.0000" in run("eval", "shipment", "--tier", "easy", "--policy", "reference").stdout
    refused, examined = run("train"), run("doctor")
    assert (refused.returncode, examined.returncode) == (2, 1)
    assert "extra `train`" in refused.stderr and "extra `train`" in examined.stdout


def test_no_file_in_train_shadows_a_library():
    """That folder comes first on the path when `train/grpo.py` runs."""
    from importlib.util import find_spec

    assert [path.stem for path in (ROOT / "train").glob("[!_]*") if find_spec(path.stem)] == []
