"""The notebooks run from top to bottom in a real kernel."""

import json
from pathlib import Path

import papermill
import pytest

from tests.conftest import QUICK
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


def test_the_colab_notebook_goes_on_after_a_disconnect(execute, train, tiny_dir, run):
    train("--phase", 1, "--max-steps", 1)
    flags = " ".join([*QUICK, "--model", str(tiny_dir)])
    outputs = execute("train_on_colab.ipynb", DRIVE=None, RUN=str(run), FLAGS=flags)
    printed = "".join(each.get("text", "") for each in outputs)
    assert "to change      nothing" in printed and "warmstart: going on from step 1" in printed
    assert steps_logged(run, "phase4") == [1, 2]
    assert "phase4" in outputs[-1].data["text/html"]


def test_the_tour_draws_and_scores_each_environment(execute):
    shown = [each.data for each in execute("tour.ipynb") if "data" in each]
    assert sum("image/png" in each for each in shown) == 4
    assert sum("'plan_grade': 1.0}" in each["text/plain"] for each in shown) == 3


def test_a_reward_of_ones_own_trains_in_stock_trl(execute, tiny_dir, run):
    outputs = execute("own_reward.ipynb", MODEL=str(tiny_dir), STEPS=2, OUTPUT=str(run))
    assert "rewards/brevity/mean" in outputs[-1].data["text/plain"]
    step = json.loads((run / "checkpoint-2/trainer_state.json").read_text())["log_history"][-1]
    assert step["rewards/brevity/mean"] < 0 < step["grad_norm"]


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_only_the_first_cell_installs(path):
    first, *rest = ("".join(cell["source"]) for cell in json.loads(path.read_text(encoding="utf-8"))["cells"])
    assert first.count("SOURCE =") == 1
    assert not any("SOURCE" in cell or "pip " in cell for cell in rest)
