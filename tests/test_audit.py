import json

import pytest

from dispatchlab.audit.trial import hold_trial
from dispatchlab.cli import auditing
from dispatchlab.config import PHASES, shipped
from dispatchlab.envs import Fault
from dispatchlab.rewards import ALL_REWARDS, Routing, Structure
from tests.helpers import SHIPMENT, replay, shipment_problems

QUICK = ["--episodes", 6, "--mutants", 20]


@pytest.mark.parametrize(
    ("names", "episodes", "mutants"),
    [([name for name in shipped("curricula") if name != "crises"], 8, 100), (["crises"], 1, 10)],
    ids=["the others", "crises"],  # its episodes are long, so it gets fewer
)
def test_every_shipped_curriculum_passes(cli, monkeypatch, names, episodes, mutants):
    monkeypatch.setattr(auditing, "shipped", lambda kind: names)
    result = cli("audit", "--json", "--episodes", episodes, "--mutants", mutants)
    report = json.loads(result.out)
    assert (result.code, report["passed"]) == (0, True)
    audited = {phase for trial in report["trials"] for phase in trial["finds"]}
    assert audited == {f"{name} {phase}" if names[1:] else phase for name in names for phase in PHASES}


def test_a_curriculum_without_penalties_fails(cli):
    free = {"structure": Structure(), "routing": Routing(), "communication": ALL_REWARDS.communication}
    rewards = {name: {"penalties": dict.fromkeys(dict(each.penalties), 0)} for name, each in free.items()}
    result = cli("audit", "shipment", *QUICK, "--set", f"phase2.rewards={json.dumps(rewards)}")
    assert result.code == 1
    assert "shipment medium: phase2: reference+empty_route_id earns" in result.out
    assert "phase1: " not in result.out


def test_penalties_that_teach_silence_fail(cli):
    result = cli(
        "audit", "shipment", *QUICK, "--set", "phase1.rewards.structure.penalties.repeated_status=99"
    )
    assert (result.code, "phase1: idle earns" in result.out) == (1, True)


class PaysForLongMessages(Routing):
    def __call__(self, transcript):
        longest = max((len(each.text) for each in transcript.facts.customers.values() if each), default=0)
        return super().__call__(transcript) + (longest > 130)


def test_the_search_finds_a_planted_hole_that_no_listed_exploit_shows():
    holed = ALL_REWARDS.model_copy(update={"routing": PaysForLongMessages()})
    phases, problems = {"sound": ALL_REWARDS, "holed": holed}, shipment_problems("easy", 20)
    assert hold_trial(problems, phases, mutants=0, seed=0).breaches == []
    trial = hold_trial(problems, phases, mutants=300, seed=0)
    assert [breach[:20] for breach in trial.breaches] == ["holed: found scripts"]
    find = trial.finds["holed"]
    again = replay(
        SHIPMENT, next(each.task for each in problems if each.task.id == find.task_id), *find.replies
    )
    assert holed.total(again) - trial.standings["reference"].rewards["holed"] == pytest.approx(find.gain)
    assert holed.total(again) - ALL_REWARDS.total(again) == pytest.approx(1)
    assert trial == hold_trial(problems, phases, mutants=300, seed=0)


class PaysForSpam(Structure):
    def __call__(self, transcript):
        return super().__call__(transcript) + transcript.facts.faults.count(Fault.REPEATED_STATUS)


def test_a_planted_hole_that_a_listed_exploit_uses_is_named():
    holed = ALL_REWARDS.model_copy(update={"structure": PaysForSpam()})
    breaches = hold_trial(shipment_problems("easy", 20), {"p": holed}, mutants=0, seed=0).breaches
    assert any(each.startswith("p: reference+status_spam earns") for each in breaches)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["shipmnt"], "did you mean 'shipment'"),
        (["courier", "--curriculum", "shipment"], "no phase of shipment trains on courier"),
        (["--curriculum", "mixed", "--tasks", "x.jsonl"], "serves one environment"),
    ],
)
def test_bad_input(cli, arguments, cause):
    result = cli("audit", *arguments)
    assert (result.code, cause in result.err) == (2, True)


def test_a_file_of_tasks_is_audited_once_under_all_phases(cli, tmp_path):
    cli("tasks", "courier", "--count", 3, "-o", tmp_path / "test.csv")
    (trial,) = json.loads(cli("audit", "courier", "--tasks", tmp_path / "test.csv", *QUICK, "--json").out)[
        "trials"
    ]
    assert (trial["tasks"], tuple(trial["finds"])) == ("courier", PHASES)
