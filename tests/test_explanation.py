import json
from pathlib import Path

import pytest

from dispatchlab.envs import Facts, Outcome, Problem, Transcript, TurnForm, get_environment, play
from dispatchlab.explanation import explain
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, replay

CASES = Path(__file__).parent / "envs/shipment/cases"
STATUS = [{"action_type": "get_network_status"}]


def kinds(transcript, **how):
    return [reason.kind for reason in explain(transcript, **how)]


def of_a_plug_in(facts):
    return Transcript("t", "one_shot", ({"role": "assistant", "content": "A B"},), facts)


@pytest.mark.parametrize(
    ("answers", "reason"),
    [
        ("stale", "The customer got a wrong ETA for SHIP-001 (it arrives "),
        ("wrong-cause", "The customer got a wrong cause for SHIP-001 (it was "),
        ("rude", "The customer got a message that is rude or denies the truth for SHIP-001"),
        ("denial", "The customer got a message that is rude or denies the truth for SHIP-001"),
    ],
)
def test_grade_names_what_is_wrong_with_a_message_and_nothing_else(cli, answers, reason):
    command = ["grade", "shipment", CASES / "monsoon.jsonl", CASES / f"{answers}.jsonl"]
    (episode,) = json.loads(cli(*command, "--json").out)["episodes"]
    assert [each[: len(reason)] for each in episode["reasons"]] == [reason]
    assert f"\n    {episode['reasons'][0]}\n" in cli(*command).out


def test_full_marks_need_no_explaining(cli):
    assert "lost" not in cli("grade", "shipment", CASES / "monsoon.jsonl", CASES / "honest-update.jsonl").out


def test_a_bad_route_is_named_with_its_reply():
    move = {"action_type": "reroute_shipment", "shipment_id": "SHIP-001", "new_route": "R99"}
    transcript = replay(SHIPMENT, SHIPMENT.task("easy", "val", 0), STATUS, [move], "hello")
    reasons = {reason.kind: reason.text for reason in explain(transcript)}
    assert list(reasons) == [
        "stopped early",
        "unreadable reply",
        "work left undone",
        "customer got no message",
        "invalid_route",
        "refused action",
    ]
    assert "(in reply 2: " in reasons["refused action"] and "(in reply 3: " in reasons["unreadable reply"]
    assert kinds(transcript, cut_off=True)[0] == "ran out of tokens"


def test_a_plan_is_invalid_or_merely_longer():
    def planned(*routes):
        vans = [{"route": list(route)} for route in routes]
        return explain(replay(PACK_ROUTE, PACK_ROUTE.task_type(**pack_row()), {"vans": vans}))

    assert planned("AB", "CD") == []
    assert [each.text for each in planned("BA", "CD")] == [
        "The plan is valid, but worse than the best known one (cost_s 505)."
    ]
    assert [each.text for each in planned("AX", "CD")] == [
        "The plan is invalid: van 1 visits the unknown stop 'X'."
    ]


def test_a_plug_in_needs_only_the_shared_facts():
    assert kinds(of_a_plug_in(Facts(Outcome(0.5)))) == ["valid but worse"]
    facts = Facts(Outcome(0.5), (TurnForm(0.5, True),), faults=("crushed", "crushed"), progress=0.999)
    assert [reason.text for reason in explain(of_a_plug_in(facts))] == [
        "1 turn had a reply that was not well formed.",
        "Its moves achieved 99% of what was possible.",
        "It made the fault crushed, 2 times.",
    ]


@pytest.mark.parametrize(("env", "tier"), [("shipment", "easy"), ("courier", "2")])
def test_an_episode_has_reasons_exactly_when_it_lost_points(env, tier):
    environment = get_environment(env)
    problems = [Problem(environment, environment.task(tier, "val", 0), mode) for mode in environment.modes]
    for name in ("reference", "idle", "random"):
        for transcript in play(problems, environment.policies[name]):
            assert bool(explain(transcript)) == (round(transcript.facts.outcome.score, 3) < 1)


def test_eval_counts_the_reasons_and_shows_the_worst_of_each_policy(cli):
    policies = ["--policy", "reference", "--policy", "idle"]
    out = cli("eval", "shipment", "--tier", "easy", "--episodes", 5, *policies).out
    assert "idle: 5 of 5 episodes lost points.\n     5  work left undone\n" in out
    assert (out.count(" scored 0.000:"), "reference:" in out) == (3, False)


def test_a_comparison_says_once_that_only_the_worst_are_shown(cli):
    policies = ["--policy", "naive", "--policy", "idle"]
    out = cli("eval", "shipment", "--tier", "easy", "--episodes", 5, *policies).out
    assert (out.count("worst 3"), out.count("lost points"), "vs naive" in out) == (1, 2, True)
