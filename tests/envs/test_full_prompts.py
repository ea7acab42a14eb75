import re
from dataclasses import replace

import pytest

from dispatchlab.envs import Problem, Prompt, play
from dispatchlab.envs.loop import Conversation
from dispatchlab.envs.pack_route.task import PackRouteTask
from tests.envs.courier.maps import COURIER, task_on
from tests.envs.shipment.crisis import crisis, route, shipment
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_problems, pack_row, replay
from tests.test_docs import blocks

FULL = Prompt(style="full")
DAY = PackRouteTask.model_validate(pack_row())
PROBLEMS = [
    *(
        Problem(SHIPMENT, SHIPMENT.named(tier), "turns", FULL)
        for tier in ("easy", "kolkata", "vizag", "mundra")
    ),
    *(Problem(SHIPMENT, SHIPMENT.named(tier), "one_shot", FULL) for tier in ("easy", "vizag")),
    *(Problem(PACK_ROUTE, DAY, mode, FULL) for mode in PACK_ROUTE.modes),
    *(Problem(COURIER, task_on(), mode, FULL) for mode in COURIER.modes),
]
WITH_EXAMPLES = [each for each in PROBLEMS if each.mode != "steps"]  # a menu shows whole replies


def each_of(problems):
    return pytest.mark.parametrize(
        "problem", problems, ids=lambda each: f"{each.environment.name}-{each.task.id}-{each.mode}"
    )


def rules_of(problem):
    return Conversation(replace(problem, prompt=FULL)).messages[0]["content"]


def examples_in(problem):
    return re.findall(r"(?:A whole|Your first) .*:\n(.+)", rules_of(problem))


def played(problem, reply):
    return replay(problem.environment, problem.task, reply, mode=problem.mode)


@each_of(WITH_EXAMPLES)
def test_each_example_is_a_well_formed_reply_and_not_the_answer(problem):
    assert examples_in(problem)
    for example in examples_in(problem):
        transcript = played(problem, example)
        assert [form.syntax for form in transcript.facts.forms] == [1]
        assert all(each.action is not None for each in transcript.actions[0])
        assert transcript.facts.outcome.score == 0


@each_of(PROBLEMS)
def test_the_two_prompts_differ_only_in_the_system_message(problem):
    full, terse = play([problem, replace(problem, prompt=Prompt())], problem.environment.policies["random"])
    assert len(full.messages[0]["content"]) > 2 * len(terse.messages[0]["content"])
    assert (full.messages[1:], full.facts) == (terse.messages[1:], terse.facts)


def test_the_prompt_in_the_docs_is_the_real_one_and_its_reply_scores_1():
    *shown, reply = blocks("prompts.md", "text")
    problem = replace(pack_problems("easy", 1)[0], prompt=FULL)
    real = [message["content"] for message in Conversation(problem).messages]
    assert [text.split() for text in shown] == [text.split() for text in real]
    assert played(problem, reply).facts.outcome.score == 1


def test_an_example_gives_way_to_a_task_that_it_would_answer():
    routes = [route("R1", 4, ("heavy", 0)), route("R90", 4, ("clear", 1))]
    names = {"A": "S93", "B": "S91", "C": "S92", "D": "S94"}
    day = re.sub(r'"([A-D])"', lambda name: f'"{names[name[1]]}"', DAY.model_dump_json())
    for usual, task in (
        (PROBLEMS[4], crisis(routes=routes, shipments=[shipment(1, id="SHIP-090")])),
        (PROBLEMS[6], PackRouteTask.model_validate_json(day)),
        (WITH_EXAMPLES[-1], task_on(parcels=((1, 0, 1, 2, 100, 12),))),
    ):
        unlucky = replace(usual, task=task)
        assert played(unlucky, examples_in(usual)[0]).facts.outcome.score > 0
        assert played(unlucky, examples_in(unlucky)[0]).facts.outcome.score == 0


@pytest.mark.parametrize("parcel", [(0, 1, 2, 3, 100, 12), (1, 0, 1, 2, 100, 12)])
def test_the_couriers_example_solves_the_map_that_it_names(parcel):
    problem = Problem(COURIER, task_on(parcels=(parcel,)), "contest")
    cells = re.search(r"start (\d),(\d) and a parcel (\d),(\d) to (\d),(\d)", rules_of(problem))
    row, column, *ends = map(int, cells.groups())
    task = task_on("/".join(["....."] * 5), parcels=((*ends, 100, 12),), start_r=row, start_c=column)
    assert played(replace(problem, task=task), examples_in(problem)[0]).facts.outcome.score == 1


@pytest.mark.parametrize(
    ("tier", "stated"),
    [
        ("hard", set()),
        ("kolkata", {"forecasts", "has set off", "once a turn"}),
        ("vizag", {"transfer time", "has set off", "once a turn"}),
        ("mundra", {"one region a turn", "once a turn"}),
    ],
)
def test_the_rules_of_a_larger_crisis_are_stated_where_they_apply(tier, stated):
    rules = rules_of(Problem(SHIPMENT, SHIPMENT.named(tier), "turns"))
    phrases = {"forecasts", "has set off", "once a turn", "transfer time", "one region a turn"}
    assert {phrase for phrase in phrases if phrase in rules} == stated


def test_the_couriers_prompt_follows_the_map_and_a_users_rules():
    plain = rules_of(Problem(COURIER, task_on(), "traced"))
    changed = COURIER.with_rules({"invalid_cost": 7.5, "late_decay": 0.125})
    icy = rules_of(Problem(changed, task_on(".S../..../....", p_slide=0.5), "traced"))
    for phrase in ("onto ice", "costs 7.5 more", "12.5% less"):
        assert phrase in icy and phrase not in plain


@pytest.mark.parametrize(("options", "shown"), [([], True), (["--prompt", "terse"], False)])
def test_play_shows_the_full_prompt_unless_told_otherwise(cli, monkeypatch, options, shown):
    monkeypatch.setattr("builtins.input", lambda _: "WAIT")
    result = cli("play", "courier", *options)
    assert (result.code, "A whole reply" in result.out) == (0, shown)
