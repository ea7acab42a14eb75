import gc
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ["WANDB_MODE"] = "disabled"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

RECIPES = Path(__file__).with_name("recipes")
QUICK = ["--curriculum", str(RECIPES / "quick.yaml"), "--profile", str(RECIPES / "tiny.yaml")]
SHORT = ["--set", "warmstart.steps=20", "--set", "steps=100"]
"""Makes the stages of another curriculum as short as those of `QUICK`."""


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def task_cache(tmp_path_factory):
    os.environ["DISPATCHLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""
    from dispatchlab.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tiny_dir(tmp_path_factory):
    import dispatchlab.train.stages.curriculum_run  # noqa: F401
    from tests.tiny import save_tiny

    gc.freeze()  # each stage collects garbage several times, and would search all the libraries' objects
    return save_tiny(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DISPATCHLAB_REAL_DATA")
    if not folder:
        pytest.skip("DISPATCHLAB_REAL_DATA is unset; the published tasks are CC BY-NC and not shipped")
    return Path(folder)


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
