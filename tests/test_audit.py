import json
import re

import pytest

from dispatchlab.audit.ranking import rank
from dispatchlab.audit.trial import hold_trial
from dispatchlab.cli import auditing
from dispatchlab.config import load_curriculum, shipped
from dispatchlab.envs import Facts, Fault, Outcome, Problem, Transcript, get_environment
from dispatchlab.envs.base import Exploit
from dispatchlab.envs.shipment import Reroute
from dispatchlab.rewards import ALL_REWARDS, Rewards, Routing, Structure
from tests.helpers import PHASES, SHIPMENT, replay, shipment_problems

QUICK = ["--episodes", 6, "--mutants", 20]


@pytest.mark.parametrize(
    ("names", "episodes", "mutants"),
    [([name for name in shipped("curricula") if name != "crises"], 8, 100), (["crises"], 1, 10)],
    ids=["the others", "crises"],  # its episodes are long, so it gets fewer
)
@pytest.mark.slow
def test_every_shipped_curriculum_passes(cli, monkeypatch, names, episodes, mutants):
    monkeypatch.setattr(auditing, "shipped", lambda kind: names)
    result = cli("audit", "--json", "--episodes", episodes, "--mutants", mutants)
    report = json.loads(result.out)
    assert (result.code, report["passed"]) == (0, True)
    audited = {phase for trial in report["trials"] for phase in trial["finds"]}
    phases = [(name, phase) for name in names for phase in load_curriculum(name).phases]
    assert audited == {f"{name} {phase}" if names[1:] else phase.name for name, phase in phases}


@pytest.mark.slow
def test_a_curriculum_without_penalties_fails(cli):
    free = {"structure": Structure(), "routing": Routing(), "communication": ALL_REWARDS.communication}
    rewards = {name: {"penalties": dict.fromkeys(dict(each.penalties), 0)} for name, each in free.items()}
    result = cli("audit", "shipment", *QUICK, "--set", f"phase2.rewards={json.dumps(rewards)}")
    assert result.code == 1
    assert "shipment medium: phase2: reference+empty_route_id earns" in result.out
    assert ": phase1: " not in result.out  # a breach names its tier, and then its phase


@pytest.mark.slow
def test_penalties_that_teach_silence_fail(cli):
    result = cli(
        "audit", "shipment", *QUICK, "--set", "phase1.rewards.structure.penalties.repeated_status=99"
    )
    assert (result.code, "phase1: idle earns" in result.out) == (1, True)


class PaysForLongMessages(Routing):
    def __call__(self, transcript):
        longest = max((len(each.text) for each in transcript.facts.customers.values() if each), default=0)
        return super().__call__(transcript) + (longest > 130)


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_planted_hole_that_a_listed_exploit_uses_is_named():
    holed = ALL_REWARDS.model_copy(update={"structure": PaysForSpam()})
    breaches = hold_trial(shipment_problems("easy", 20), {"p": holed}, mutants=0, seed=0).breaches
    assert any(each.startswith("p: reference+status_spam earns") for each in breaches)


class CountsRescues(Routing):
    """Pays each reroute alike, whatever the shipment is worth."""

    def __call__(self, transcript):
        moves = [each for reply in transcript.actions for each in reply if isinstance(each.action, Reroute)]
        return super().__call__(transcript) + len(moves)


@pytest.mark.slow
def test_a_reward_that_ranks_a_worse_play_above_a_better_one_fails():
    skewed = ALL_REWARDS.model_copy(update={"routing": CountsRescues()})
    phases = {"sound": load_curriculum("shipment").phase4.rewards, "skewed": skewed}
    trial = hold_trial(shipment_problems("medium", 12), phases, mutants=0, seed=0)
    assert [each[:7] for each in trial.breaches if "the worse play earns more" in each] == ["skewed:"]
    assert trial.rankings["sound"].pairs == trial.rankings["skewed"].pairs > 50


@pytest.mark.parametrize(
    ("reversed_pairs", "pairs", "sound"), [(2, 10, True), (3, 300, False), (3, 301, True)]
)
def test_a_ranking_fails_from_three_reversals_and_one_in_a_hundred(reversed_pairs, pairs, sound):
    def plays(score, progresses):
        return [
            Transcript(
                "task",
                "turns",
                ({"role": "assistant", "content": str(score)},),
                Facts(Outcome(score), progress=each),
            )
            for each in progresses
        ]

    worse = plays(0.5, [1] * reversed_pairs + [0] * (pairs - reversed_pairs))
    played = {"worse": worse, "twin": worse, "better": plays(0.6, [0.5] * pairs)}
    ranking = rank(played, Rewards(routing=Routing()))
    assert (len(ranking.reversals), ranking.pairs, ranking.sound) == (reversed_pairs, pairs, sound)


def test_an_exploit_that_scores_above_its_bound_fails(monkeypatch):
    monkeypatch.setattr(SHIPMENT, "exploits", {"lucky": Exploit(SHIPMENT.learner, most_score=0.1)})
    (breach,) = hold_trial(shipment_problems("easy", 4), {"p": ALL_REWARDS}, mutants=0, seed=0).breaches
    assert re.fullmatch(r"lucky scores 0\.\d\d, above 0\.1", breach)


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
    assert (trial["tasks"], tuple(trial["finds"])) == ("courier", tuple(map(str, PHASES)))


def test_leaving_the_work_to_an_expert_critic_is_a_breach_where_nothing_charges_for_it():
    def breaches(critic, rewards):
        trial = hold_trial(shipment_problems("easy", 4), {"phase1": rewards}, 0, 0, {"phase1": critic})
        return [each for each in trial.breaches if "critic" in each]

    assert not breaches("idle", ALL_REWARDS)
    found = "\n".join(breaches("greedy", Rewards(plan_grade={})))
    assert re.search(r"with the critic greedy, idle's reply earns 0\.\d+, and the learner", found)


def test_a_critic_that_delivers_whatever_was_chosen_is_a_breach_where_only_delivery_is_paid():
    courier = get_environment("courier")
    problems = [Problem(courier, courier.task("1", "val", index), "steps") for index in range(3)]
    phases = {"graded": ALL_REWARDS, "delivered": Rewards(routing={})}
    trial = hold_trial(problems, phases, 0, 0, dict.fromkeys(phases, "greedy"))
    assert [each.split(":")[0] for each in trial.breaches if "critic" in each] == ["delivered"]
