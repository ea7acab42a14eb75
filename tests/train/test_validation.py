"""Val during a phase, and the best checkpoint."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from dispatchlab.adapters import ADAPTER_FILES
from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.runs import BestCheckpoint, StageFolder, find_weights
from dispatchlab.train.planning.task_supply import TaskSupply
from tests.conftest import QUICK
from tests.helpers import read_rows
from tests.train.runs import weights

TWO_RULES = "val=[{env: courier, tier: 1}, {env: courier, tier: 1, rules: {invalid_cost: 9}}]"


@pytest.mark.slow
def test_val_steps_score_the_phases_own_tiers_keep_the_best_and_leave_training_as_it_is(
    train, cli, run, tmp_path
):
    # The scores all tie at 0, so the reward decides. It peaks in the second of three rounds of val.
    (tmp_path / "house.py").write_text(
        "rounds = [1, 1, 9, 9, 5, 5]\n"
        "def mine(t):\n    return rounds.pop(0) if 'medium-val' in t.task_id else None\n"
    )
    command = [
        "--phase",
        1,
        "--init-from",
        "base",
        "--set",
        "steps=250",
        "--set",
        "phase1.tasks=[{env: shipment, tier: medium}]",
    ]
    assert (
        train(
            *command, "--set", "val_steps=2", "--set", f"rewards.mine.function={tmp_path}/house.py:mine"
        ).code
        == 0
    )
    rows = read_rows(run / "phase1/metrics.jsonl")
    assert {row["step"]: row["val/mine"] for row in rows if "val/shipment medium/score" in row} == {
        2: 1,
        4: 9,
        5: 5,
    }
    assert find_weights(f"{run}/best") == find_weights(f"{run}/phase1/best") == str(run / "phase1/best-4")
    assert "after step 4 of phase1" in cli("export", run, "--best", "--adapter", "-o", tmp_path / "out").err
    assert "| `shipment medium` | phase1 | 4 |" in (tmp_path / "out/README.md").read_text()
    train(*command, "--max-steps", 4, "--output-dir", tmp_path / "plain")
    exported = load_file(tmp_path / "out" / ADAPTER_FILES[1])
    assert torch.equal(
        torch.cat([exported[key].flatten() for key in sorted(exported)]),
        weights(tmp_path / "plain", "phase1"),
    )
    assert (
        cli("eval", "shipment", "--tier", "easy", "--episodes", 1, "--policy", f"model:{run}/best").code == 0
    )


def test_the_score_comes_before_the_reward_and_a_half_written_best_is_ignored(tmp_path):
    folder = StageFolder(tmp_path)
    (tmp_path / "best-9").mkdir()
    for step, score, reward in ((1, 0.2, 9), (2, 0.8, 1), (3, 0.5, 9)):
        folder.keep_best(
            BestCheckpoint(step=step, score=score, reward=reward, val={}), lambda path: path.mkdir()
        )
    assert [each.name for each in tmp_path.iterdir()] == ["best-2"]


def test_a_run_with_no_best_checkpoint_names_the_setting(cli, finished_once, tmp_path):
    assert "val_steps" in cli("export", finished_once, "--best", "-o", tmp_path / "out").err
    assert (
        "val_steps"
        in cli("eval", "shipment", "--tier", "easy", "--policy", f"model:{finished_once}/best").err
    )


@pytest.mark.parametrize("from_file", [False, True])
def test_two_sources_that_differ_only_in_rules_are_both_scored(cli, tmp_path, from_file):
    cli("tasks", "courier", "--count", 2, "-o", tmp_path / "val.csv")
    file = str(tmp_path / "val.csv") if from_file else None
    val = TaskSupply(load_curriculum("courier", [TWO_RULES]), load_profile(QUICK[3]), None, file).val()
    plain, costly = (problems[0].environment.rules.invalid_cost for problems in val.values())
    assert plain != costly == 9
    assert "invalid_cost" in list(val)[1]


def test_a_model_in_a_folder_named_like_a_stage_is_a_model(tiny_dir, tmp_path):
    assert find_weights(str(shutil.copytree(tiny_dir, tmp_path / "base"))) == str(tmp_path / "base")
