"""The example in the docs, installed as a user would."""

import pytest

from tests.conftest import QUICK, SHORT
from tests.helpers import read_rows
from tests.test_docs import blocks
from tests.test_install import ROOT, python, with_path

FILES = {"python": "loading_bay.py", "toml": "pyproject.toml", "yaml": "loading.yaml"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for language, name in FILES.items():
        (folder / name).write_text(blocks("new-environment.md", language)[0])
    python("-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "site", ".", cwd=folder)
    return folder


@pytest.mark.slow
def test_the_example_is_under_100_lines(project):
    assert sum(len((project / name).read_text().splitlines()) for name in FILES.values()) < 100


@pytest.mark.slow
def test_it_passes_the_contract(project):
    contract = ["-m", "pytest", "tests/envs/test_contract.py", "-k", "loading_bay"]
    # pytest fails if a test does, and if `-k` finds none.
    summary = python(*contract, cwd=ROOT, env=with_path(project / "site")).splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


@pytest.mark.slow
def test_it_trains_through_its_entry_point(project, tiny_dir, tmp_path):
    flags = ["--curriculum", project / "loading.yaml", "--model", tiny_dir, "--phase", 1, "--max-steps", 1]
    flags += ["--set", "tasks_per_step=8"]  # random replies seldom name a stop, so a single group may tie
    environment = with_path(project / "site")
    python(ROOT / "train/grpo.py", *QUICK, *SHORT, *flags, cwd=tmp_path, env=environment)
    (row,) = read_rows(tmp_path / "runs/loading-tiny/phase1/metrics.jsonl")
    assert row["grad_norm"] > 0
    assert "loading_bay/easy/score" in row
