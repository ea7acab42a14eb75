"""The generated and named tasks of kolkata, vizag and mundra."""

import re
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

from dispatchlab.drawing import render
from dispatchlab.envs import Problem, Script, play
from dispatchlab.envs.loop import Conversation
from dispatchlab.envs.shipment.task import Congestion, Mode, Traffic
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.shipment.crisis import CRISES, sample
from tests.helpers import SHIPMENT, shipment_problems

REFERENCE = SHIPMENT.policies["reference"]


def tasks_of(tier):
    return [SHIPMENT.named(tier), *(problem.task for problem in sample(tier))]


def test_routes_at_kolkata_close_and_reopen():
    for task in tasks_of("kolkata"):
        states = [
            "".join("xo"[each.congestion != "closed"] for each in route.traffic) for route in task.routes
        ]
        assert any(re.search("ox+o", each) for each in states)


def test_vizag_has_a_chain_of_all_three_modes():
    for task in tasks_of("vizag"):
        modes = {route.id: route.mode for route in task.routes}
        ways = [way for found in task.chains().values() for way in found]
        assert any({modes[leg] for leg in way.split("+")} == set(Mode) for way in ways)


def test_mundra_has_20_shipments_or_more_in_five_regions():
    assert all(len(task.shipments) >= 20 and len(task.regions) == 5 for task in tasks_of("mundra"))


@pytest.mark.parametrize(
    ("tier", "baseline"),
    [
        ("kolkata", "ignore_forecast"),
        ("vizag", "ignore_chains"),
        ("vizag", "ignore_transfers"),
        ("vizag", "ignore_departures"),
        ("mundra", "ignore_regions"),
    ],
)
@pytest.mark.slow
def test_ignoring_a_rule_costs_at_least_015(tier, baseline):
    def score(policy, problems):
        return fmean(each.facts.outcome.score for each in play(problems, SHIPMENT.policies[policy]))

    problems = sample(tier)
    assert score(baseline, problems) <= score("reference", problems) - 0.15
    assert score(baseline, shipment_problems("medium", 2)) == 1  # it lacks nothing else


def situations_of(task, answer):
    conversation, seen = Conversation(Problem(SHIPMENT, task, "turns")), []
    while conversation.open:
        seen.append(situation := conversation.situation(0))
        conversation.advance(answer(situation))
    return seen


def with_other_traffic(task, random):
    """One route's traffic differs from some turn on, for a turn or for good."""
    at, turn = random.randrange(len(task.routes)), random.randrange(task.turns)
    route = task.routes[at]
    traffic = [route.traffic[min(each, len(route.traffic) - 1)] for each in range(task.turns)]
    traffic[turn] = Traffic(congestion=random.choice(list(Congestion)), room=random.randrange(3))
    changed = route.model_copy(update={"traffic": tuple(traffic[: random.choice((turn + 1, task.turns))])})
    return task.model_copy(update={"routes": (*task.routes[:at], changed, *task.routes[at + 1 :])})


@pytest.mark.parametrize("policy", ["reference", "random"])
@pytest.mark.parametrize("tier", CRISES)
@pytest.mark.slow
def test_the_view_holds_no_more_than_the_messages_have_shown(tier, policy):
    """While two tasks have given the same messages, they give the same view."""
    task, random = sample(tier)[0].task, Random(0)
    seen = situations_of(task, SHIPMENT.policies[policy].answer)
    replies = [message["content"] for message in seen[-1].messages if message["role"] == "assistant"]
    statuses_compared = 0
    for _ in range(25):
        other = situations_of(
            with_other_traffic(task, random), lambda now: next(iter(replies[now.replies_given :]), None)
        )
        for mine, theirs in zip(seen, other, strict=False):
            if mine.messages == theirs.messages:
                assert mine.view == theirs.view
                statuses_compared += mine.view.networks is not None
    assert statuses_compared > 0


@pytest.mark.parametrize("tier", CRISES)
@pytest.mark.slow
def test_acting_in_the_first_turn_alone_falls_short(tier):
    first_turn_only = Script(lambda now: REFERENCE.answer(now) if now.view.turn == 0 else None)
    assert fmean(each.facts.outcome.score for each in play(sample(tier), first_turn_only)) < 0.85


@pytest.mark.parametrize(
    ("tier", "shown"),
    [("kolkata", "001 003"), ("vizag", "Vizag-Rajahmundry-Kakinada-Chennai"), ("mundra", "Punjab")],
)
def test_the_drawing_shows_what_is_new(tier, shown):
    task = SHIPMENT.named(tier)
    (transcript,) = play([Problem(SHIPMENT, task, "turns")], REFERENCE)
    assert (
        shown in render(partial(SHIPMENT.draw, task=task, replies=transcript.replies, mode="turns")).decode()
    )


def test_the_tasks_in_the_manual_are_solved():
    page = (Path(__file__).parents[3] / "docs/larger-crises.md").read_text(encoding="utf-8")
    blocks = re.findall(r'```json\n(\{"id".*?)```', page, re.DOTALL)
    assert len(blocks) == 3
    for task in map(SHIPMENT.task_type.model_validate_json, blocks):
        (transcript,) = play([Problem(SHIPMENT, task, "turns")], REFERENCE)
        assert transcript.facts.outcome.metrics["sla_kept"] == pytest.approx(1)
        assert list(ALL_REWARDS(transcript).values()) == pytest.approx([1] * 4)
