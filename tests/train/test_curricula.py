import json
from collections import Counter

import pytest
import torch

from dispatchlab.config import PHASES, load_curriculum
from dispatchlab.rewards import Rewards
from dispatchlab.train import grpo_phase
from dispatchlab.train.task_supply import Stream
from tests.helpers import read_rows
from tests.train.runs import weights


def test_courier_runs_through_all_four_phases(train, run):
    assert train("--curriculum", "courier", "--max-steps", 2).code == 0
    assert not torch.equal(weights(run, "warmstart"), weights(run, "phase4"))
    assert "courier/2/routing" in read_rows(run / "phase4/metrics.jsonl")[1]


def test_courier_warm_starts_from_a_contest_file(train, cli, run, tmp_path):
    cli("tasks", "courier", "--count", 6, "-o", tmp_path / "train.csv")
    result = train("--curriculum", "courier", "--tasks", tmp_path / "train.csv", "--phase", 1)
    assert result.code == 0
    assert len(read_rows(run / "warmstart/metrics.jsonl")) == 3
    assert "courier/file/score" in read_rows(run / "phase1/metrics.jsonl")[0]


def test_mixed_trains_one_model_and_keeps_metrics_by_environment_and_tier(train, run):
    assert train("--curriculum", "mixed", "--max-steps", 1, "--set", "tasks_per_step=3").code == 0
    (row,) = read_rows(run / "phase4/metrics.jsonl")
    assert {key for key in row if key.endswith("/score")} == {
        "shipment/easy/score",
        "pack_route/easy/score",
        "courier/1/score",
    }
    assert [key for key in row if key.endswith("/communication")] == ["shipment/easy/communication"]
    assert len(json.loads((run / "phase4/result.json").read_text())["val"]) == 3


def test_a_reward_that_does_not_apply_neither_counts_as_0_nor_skews_an_advantage(train, run, monkeypatch):
    from trl import GRPOTrainer

    seen, usual = {}, GRPOTrainer._generate_and_score_completions

    def watch(trainer, inputs):
        batch = usual(trainer, inputs)
        seen.update(advantages=batch["advantages"].tolist(), transcripts=trainer.rollout_func._latest)
        return batch

    monkeypatch.setattr(GRPOTrainer, "_generate_and_score_completions", watch)
    monkeypatch.setattr(grpo_phase, "reward_function", paying_shipment_7(grpo_phase.reward_function))
    flags = ["--phase", 1, "--init-from", "base", "--max-steps", 1, "--set", "tasks_per_step=3"]
    assert train("--curriculum", "mixed", *flags).code == 0
    paid = Rewards(**{**dict(load_curriculum("mixed").phase1.rewards), "communication": None})
    for start in (0, 4, 8):
        group = seen["transcripts"][start : start + 4]
        totals = [paid.total(each) for each in group]
        assert len({each.task_id for each in group}) == 1
        expected = [total - sum(totals) / 4 for total in totals]
        assert seen["advantages"][start : start + 4] == pytest.approx(expected, abs=1e-5)
    assert any(seen["advantages"])
    assert read_rows(run / "phase1/metrics.jsonl")[0]["rewards/communication/mean"] == 7


def paying_shipment_7(reward_function):
    """An untrained model earns no communication, and a 0 would hide the difference."""

    def constant(reward):
        return lambda transcript: None if reward(transcript) is None else 7.0

    return lambda name, reward: reward_function(name, constant(reward) if name == "communication" else reward)


@pytest.mark.parametrize("stage", PHASES)
def test_every_phase_of_mixed_draws_on_every_environment(stage):
    stream = Stream(stage, load_curriculum("mixed").phase(stage).tasks, None, 0)
    assert len(Counter(stream.kind(index).split("/")[0] for index in range(3))) == 3


def test_a_curriculum_can_change_the_rules():
    mix = "phase1.tasks=[{env: courier, tier: 1, rules: {invalid_cost: 9}}]"
    stream = Stream("phase1", load_curriculum("courier", [mix]).phase1.tasks, None, 0)
    assert stream[0].environment.rules.invalid_cost == 9
