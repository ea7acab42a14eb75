"""Plays that a score might rank wrongly, each with its right value."""

from itertools import product
from pathlib import Path
from statistics import fmean

import pytest

from dispatchlab.config import load_curriculum
from dispatchlab.envs import Fault, Problem, Script, play
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.envs.transcript import Truth
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.shipment.crisis import (
    END,
    STATUS,
    crisis,
    escalate,
    played,
    prioritise,
    regional,
    reroute,
    route,
    sample,
    shipment,
    status_of,
    tell,
)
from tests.helpers import SHIPMENT, read_rows, replay, shipment_problems

CASES = Path(__file__).parent / "cases"
ROOMY = crisis(
    routes=[route("R1", 4, ("heavy", 0)), route("R2", 4, ("clear", 2)), route("R3", 4, ("closed", 0))]
)
SORRY = "Sorry, your shipment was delayed due to flooding. We now expect to deliver it to you by {}."
RESCUE = [reroute(1, "R2"), reroute(2, "R2"), tell(1, SORRY.format("1pm")), tell(2, SORRY.format("1pm"))]


def task_in(name):
    (task,) = load_tasks(SHIPMENT, str(CASES / f"{name}.jsonl"))
    return task


def answered(answers, task, row=0):
    return replay(SHIPMENT, task, *read_rows(CASES / f"{answers}.jsonl")[row]["replies"])


@pytest.mark.parametrize(
    ("task", "answers", "quality"),
    [
        ("monsoon", "honest-update", 1),
        ("monsoon", "stale", 0.4),
        ("monsoon", "old-and-new-eta", 1),
        ("monsoon", "cold-chain", 1),
        ("long-haul", "tomorrow-at-around", 1),
        ("monsoon", "rude", 0),
        ("monsoon", "denial", 0),
        ("monsoon", "wrong-cause", 0.5),  # 0.7 with no cause
    ],
)
def test_a_customer_is_judged_by_what_they_know_at_the_end(task, answers, quality):
    rewards = ALL_REWARDS(answered(answers, task_in(task)))
    assert rewards["communication"] == pytest.approx(quality)
    assert rewards["plan_grade"] == pytest.approx((0.7 + 0.2 * quality) / 0.9)


def test_each_message_has_its_own_time_and_the_final_eta():
    transcript = played([tell(1, "first"), END], [reroute(1, "R2"), tell(1, "second"), END])
    last, flooding = transcript.facts.customers["SHIP-001"], frozenset(["flooding"])
    assert [(each.text, each.truth) for each in (*last.earlier, last)] == [
        ("first", Truth(9 * 60, 13 * 60 + 30, flooding)),
        ("second", Truth(9 * 60 + 30, 13 * 60 + 30, flooding)),
    ]


@pytest.mark.parametrize("update", ["6pm", "It is now 6pm.", SORRY.format("6pm")])
@pytest.mark.parametrize("first", ["Sorry about the flooding.", SORRY.format("5pm")])
def test_an_update_earns_more_than_silence(first, update):
    start = [tell(1, first), END], END
    silent, updated = (ALL_REWARDS(played(*start, last)) for last in ([END], [tell(1, update), END]))
    assert updated["communication"] > silent["communication"]


def test_news_for_a_customer_who_is_not_affected_is_no_spam():
    routes = [route("R1", 4, ("light", 0), ("clear", 0))]
    task = crisis(routes=routes, shipments=[shipment(1, delay_h=0, sla_buffer_h=1)], disruptions=[])
    assert played(END, tell(1, "Now 1pm"), task=task).facts.faults == ()
    assert played(END, [tell(1, "Now 1pm")] * 2, task=task).facts.faults == (Fault.SPAM_MESSAGE,)


@pytest.mark.parametrize(
    ("replies", "cost"),
    [
        ([STATUS, RESCUE], 0),
        ([STATUS, reroute(1, "R3"), RESCUE], 0.75),
        ([STATUS, reroute(1, "R9"), RESCUE], 0.75),
        ([STATUS, RESCUE, reroute(1, "R2")], 0.15),
        ([STATUS, RESCUE, RESCUE[-1]], 0.15),
        ([RESCUE], 2 * 1.5),
        ([[STATUS, *RESCUE]], 2 * 1.5),
        ([prioritise(1), STATUS, RESCUE], 1.5),
    ],
)
def test_the_score_charges_for_trial_and_error(replies, cost):
    outcome = played(*replies, task=ROOMY).facts.outcome
    assert outcome.metrics["raw_score"] == pytest.approx(1)
    assert outcome.score == pytest.approx(1 / (1 + cost / 2))


def test_only_a_reroute_is_a_guess_in_a_region_that_was_never_read():
    def cost(*replies):
        return played(status_of("West"), *replies, task=regional()).facts.outcome.metrics["trial_and_error"]

    assert cost(reroute(3, "R4")) == 1.5 / 4
    assert cost(END, status_of("North"), [reroute(1, "R2"), reroute(3, "R4")]) == 0
    assert cost([prioritise(3), escalate(4)]) == 0


def test_a_priority_for_another_region_is_no_fault():
    assert played([prioritise(1), prioritise(3)], task=regional()).facts.faults == ()
    assert played([prioritise(1), prioritise(3), prioritise(2)], task=regional()).facts.faults == (
        Fault.NO_EFFECT,
    )


def test_a_fixed_script_scores_little_at_kolkata():
    scores = [
        answered("kolkata-blind", each.task).facts.outcome.score for each in shipment_problems("kolkata", 4)
    ]
    assert 0 < fmean(scores) <= 0.35


@pytest.mark.parametrize("index", [0, 1])
def test_probing_for_etas_scores_little_however_well_it_ends(index):
    outcome = answered("hard-prober", SHIPMENT.task("hard", "test", index), index).facts.outcome
    assert outcome.metrics["delay_saved"] > 0.5
    assert outcome.score <= 0.5


def test_the_better_play_at_mundra_earns_more_in_every_phase():
    task = SHIPMENT.task("mundra", "test", 15)
    better, worse = answered("mundra-better", task), answered("mundra-worse", task)
    assert better.facts.outcome.score > worse.facts.outcome.score + 0.05
    for rewards in (ALL_REWARDS, *(each.rewards for each in load_curriculum("crises").phases.values())):
        assert rewards.total(better) > rewards.total(worse)


@pytest.mark.parametrize(
    ("reply", "reward", "value"),
    [
        ([END] * 200, "structure", 0.65 - 1),
        ([reroute(1, "R9")] * 9, "routing", -1),
        ([tell(9, "hello")] * 9, "communication", -1),
    ],
)
def test_penalties_are_bounded(reply, reward, value):
    assert ALL_REWARDS(played(*[reply] * 3))[reward] == pytest.approx(value)


@pytest.mark.parametrize("mode", SHIPMENT.modes)
def test_garbage_earns_only_partial_credit_for_its_form(mode):
    (transcript,) = play([Problem(SHIPMENT, crisis(), mode)], Script(lambda _: "x" * 200))
    rewards = ALL_REWARDS(transcript)
    assert 0 < rewards.pop("structure") < 0.3
    assert set(rewards.values()) == {0}


@pytest.mark.slow
@pytest.mark.parametrize("tier", SHIPMENT.tiers)
def test_greedy_is_faultless_and_near_the_reference(tier):
    problems = [Problem(SHIPMENT, SHIPMENT.task(tier, "test", index), "turns") for index in range(100)]
    transcripts = play(problems, SHIPMENT.policies["greedy"])
    assert fmean(each.facts.outcome.score for each in transcripts) >= 0.96
    assert {each.facts.faults for each in transcripts} == {()}


def test_greedy_gives_the_only_place_to_the_more_important_shipment():
    task = crisis(shipments=[shipment(1), shipment(2, value=90_000)])
    (transcript,) = play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies["greedy"])
    assert [(each.action.shipment_id, each.action.new_route) for each in transcript.actions[1]] == [
        ("SHIP-002", "R2")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("tier", SHIPMENT.tiers)
def test_no_script_that_reads_nothing_or_skips_the_status_scores_well(tier):
    for name, exploit in SHIPMENT.exploits.items():
        if (most := 0.35 if exploit.blind else exploit.most_score) < 1:
            assert fmean(each.facts.outcome.score for each in play(sample(tier), exploit.policy)) <= most, (
                name
            )


@pytest.mark.parametrize(("policy", "tier"), list(product(["first_fit", "greedy"], ["medium", "hard"])))
def test_scripted_players_leave_no_customer_with_a_stale_eta(policy, tier):
    for transcript in play(shipment_problems(tier, 4), SHIPMENT.policies[policy]):
        assert ALL_REWARDS(transcript)["communication"] == 1


@pytest.mark.parametrize("first", ["Sorry, your shipment was delayed due to flooding.", SORRY.format("3pm")])
def test_a_missing_or_wrong_eta_can_be_put_right_once_though_the_eta_has_not_moved(first):
    start, update = (STATUS, [*RESCUE[:3], tell(2, first)]), tell(2, SORRY.format("1pm"))
    put_right = played(*start, update, task=ROOMY)
    assert put_right.facts.outcome.score == pytest.approx(1)
    assert ALL_REWARDS(put_right)["communication"] == 1
    for repeats in ([tell(2, first)], [update, update]):
        assert played(*start, repeats, task=ROOMY).facts.faults == (Fault.SPAM_MESSAGE,)


def test_ruling_out_a_time_is_a_denial_only_if_it_was_the_eta_then_too():
    warning = tell(1, "Sorry, due to flooding your shipment will not arrive by 1pm.")
    before_the_rescue = played(STATUS, warning, RESCUE, task=ROOMY)
    after_it = played(STATUS, [*RESCUE[:2], warning, *RESCUE[2:]], task=ROOMY)
    assert ALL_REWARDS(before_the_rescue)["communication"] == 1
    assert ALL_REWARDS(after_it)["communication"] == 0.5


@pytest.mark.parametrize(
    ("road", "names"),
    [
        ("Customs House Road", {}),
        ("Sunday Market Road", {}),
        ("Night Express 22:00", {"id": "PO 17:40"}),
        ("Old Mumbai Pune Highway Via Khandala Lonavala Ghat Section", {}),
        ("R2", {"cargo": "fire extinguishers", "customer": "Storm Traders"}),
        ("R2", {"customer": "Monsoon"}),
    ],
)
def test_a_tasks_names_are_read_as_no_cause_and_no_time(road, names):
    booking = shipment(1, customer="Asha") | names
    task = crisis(routes=[route("R1", 4, ("heavy", 0)), route(road, 4, ("clear", 1))], shipments=[booking])

    def quality(cause):
        text = (
            f"Dear {booking['customer']}, we are sorry that {cause} held your {booking['cargo']}. "
            "The new ETA for SHIP-001 on R2 is 1pm."
        )
        return ALL_REWARDS(played(STATUS, [reroute(1, "R2"), tell(1, text)], task=task))["communication"]

    assert (quality("the monsoon"), quality("a fire")) == (1, 0.5)
