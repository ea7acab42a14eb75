import json
from collections import Counter

import pytest
import torch

from dispatchlab.config import load_curriculum
from dispatchlab.train.planning.task_supply import Stream
from tests.conftest import SHORT
from tests.helpers import PHASES, read_rows
from tests.train.runs import weights


@pytest.fixture(autouse=True)
def few_tasks_to_check_limits_on(monkeypatch):
    """Each of these needs a solver."""
    monkeypatch.setattr("dispatchlab.train.planning.task_supply._GENERATED_SAMPLE", 2)


@pytest.mark.slow
def test_courier_runs_through_all_four_phases(train, run):
    assert train("--curriculum", "courier", "--max-steps", 2).code == 0
    assert not torch.equal(weights(run, "warmstart"), weights(run, "phase4"))
    assert "courier/2/routing" in read_rows(run / "phase4/metrics.jsonl")[1]


@pytest.mark.slow
def test_courier_warm_starts_from_a_contest_file(train, cli, run, tmp_path):
    cli("tasks", "courier", "--count", 6, "-o", tmp_path / "train.csv")
    result = train("--curriculum", "courier", *SHORT, "--tasks", tmp_path / "train.csv", "--phase", 1)
    assert result.code == 0
    assert len(read_rows(run / "warmstart/metrics.jsonl")) == 3
    assert "courier/file/score" in read_rows(run / "phase1/metrics.jsonl")[0]


@pytest.mark.slow
def test_mixed_trains_one_model_and_keeps_metrics_by_environment_and_tier(train, cli, run):
    assert train("--curriculum", "mixed", "--max-steps", 1, "--set", "tasks_per_step=3").code == 0
    (row,) = read_rows(run / "phase4/metrics.jsonl")
    assert {key for key in row if key.endswith("/score")} == {
        "episodes/score",
        "shipment/easy/score",
        "pack_route/easy/score",
        "courier/1/score",
    }
    assert [key for key in row if key.endswith("/communication")] == ["shipment/easy/communication"]
    assert len(json.loads((run / "phase4/result.json").read_text())["val"]) == 3
    assert cli("report", run).code == 0
    assert "courier 1 score (0.00)" in (run / "report.html").read_text()  # flat, so not drawn


@pytest.mark.parametrize("stage", PHASES)
def test_every_phase_of_mixed_draws_on_every_environment(stage):
    stream = Stream(stage, load_curriculum("mixed").phases[stage].tasks, None, 0)
    assert len(Counter(stream.kind(index).split("/")[0] for index in range(3))) == 3


def test_a_curriculum_can_change_the_rules():
    mix = "phase1.tasks=[{env: courier, tier: 1, rules: {invalid_cost: 9}}]"
    stream = Stream(PHASES[0], load_curriculum("courier", [mix]).phase1.tasks, None, 0)
    assert stream[0].environment.rules.invalid_cost == 9
