"""The notebooks run from top to bottom in a real kernel."""

import json
from pathlib import Path

import papermill
import pytest

from tests.conftest import QUICK
from tests.helpers import read_rows
from tests.test_docs import blocks
from tests.train.runs import steps_logged

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture
def execute(tmp_path):
    def outputs(name, **parameters):
        done = papermill.execute_notebook(
            NOTEBOOKS / name, None, parameters, cwd=tmp_path, progress_bar=False, start_timeout=300
        )
        return [output for cell in done.cells for output in cell.get("outputs", ())]

    return outputs


@pytest.mark.slow
def test_the_colab_notebook_goes_on_after_a_disconnect(execute, train, tiny_dir, run):
    train("--phase", 1, "--max-steps", 1)
    flags = " ".join([*QUICK, "--model", str(tiny_dir)])
    outputs = execute("train_on_colab.ipynb", DRIVE=None, RUN=str(run), FLAGS=flags)
    printed = "".join(each.get("text", "") for each in outputs)
    assert "to change      nothing" in printed and "warmstart: going on from step 1" in printed
    assert steps_logged(run, "phase4") == [1, 2]
    assert "phase4" in outputs[-1].data["text/html"]


@pytest.mark.slow
def test_the_tour_draws_and_scores_each_environment(execute):
    shown = [each.data for each in execute("tour.ipynb") if "data" in each]
    assert sum("image/png" in each for each in shown) == 4
    assert sum("'plan_grade': 1.0}" in each["text/plain"] for each in shown) == 3


@pytest.mark.slow
def test_a_reward_of_ones_own_is_trained_and_shown(execute, tiny_dir, run):
    settings = {"warmstart.steps": 4, "steps": 50, "val_tasks": 1, "precision": "fp32"}
    outputs = execute("own_reward.ipynb", MODEL=str(tiny_dir), SETTINGS=settings, RUN=str(run))
    assert "phase1: score 0.00, short 0.00" in "".join(each.get("text", "") for each in outputs)
    assert all("rewards/short/mean" in row for row in read_rows(run / "phase1/metrics.jsonl"))
    assert steps_logged(run, "phase1") == [1, 2]


def test_the_notebook_and_the_manual_show_the_shipped_example():
    cells = json.loads((NOTEBOOKS / "own_reward.ipynb").read_text(encoding="utf-8"))["cells"]
    shown = ["".join(cell["source"][1:]) for cell in cells if cell["source"][0].startswith("%%writefile")]
    manual = [blocks("own-recipe.md", language)[0] for language in ("python", "yaml")]
    for name, in_notebook, in_manual in zip(("house.py", "recipe.yaml"), shown, manual, strict=True):
        shipped = (NOTEBOOKS.parent / "examples/short_messages" / name).read_text(encoding="utf-8")
        assert in_notebook.strip() == in_manual.strip() and shipped.endswith(in_manual)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_only_the_first_cell_installs(path):
    first, *rest = ("".join(cell["source"]) for cell in json.loads(path.read_text(encoding="utf-8"))["cells"])
    assert first.count("SOURCE =") == 1
    assert not any("SOURCE" in cell or "pip " in cell for cell in rest)
