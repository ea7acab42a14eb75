"""Tasks from a company's tables: the day itself, and crises on its network."""

import json
from collections import Counter

import pytest
from pydantic import ValidationError

import dispatchlab
from dispatchlab.envs import Problem, play
from dispatchlab.envs.task_files import load_tasks
from tests.envs.shipment.crisis import STATUS, crisis, last_observation, prioritise, reroute, shipment, voyage
from tests.envs.shipment.tables import NOW, ROUTES, SHIPMENTS, busy_day, changed, flags_for, rows_of
from tests.helpers import SHIPMENT, replay


@pytest.fixture
def tasks(cli, tmp_path):
    def write(*flags):
        result = cli("tasks", "shipment", *flags, "-o", tmp_path / "day.jsonl")
        assert result.code == 0, result.err
        return load_tasks(SHIPMENT, str(tmp_path / "day.jsonl"))

    return write


def test_the_days_task_grades_the_plan_that_dispatch_gives(tasks):
    (task,) = tasks(*flags_for())
    plan = dispatchlab.dispatch(SHIPMENTS, ROUTES, NOW).to_json()
    messages = [{"action_type": "communicate_eta", **each} for each in plan["messages"]]
    transcript = replay(SHIPMENT, task, STATUS, [*plan["actions"], *messages])
    assert transcript.facts.outcome.score == pytest.approx(1)
    assert "eta 6:30pm sla -3.5h late 3.5h due to vehicle breakdown" in transcript.messages[1]["content"]


@pytest.mark.parametrize(("lanes", "room"), [(1, 8), (4, 2)])
def test_a_large_day_is_split_by_lane_and_loses_no_shipment_or_place(lanes, room, tasks, tmp_path):
    parts = tasks(*flags_for(*busy_day(tmp_path, lanes, 28, room)))
    assert sorted(each.id for part in parts for each in part.shipments) == [f"CN-{n:04}" for n in range(28)]
    places = Counter()
    for part in parts:
        places.update({each.id: each.traffic[0].room for each in part.routes if "Main" not in each.id})
    assert (len(parts), set(places.values())) == (3 if lanes == 1 else 4, {room})


def test_generated_crises_lie_on_the_companys_network_and_are_worth_playing(tasks):
    flags = ["--shipments", SHIPMENTS, "--routes", ROUTES, "--tier", "all", "--count", 9]
    crises = tasks(*flags)
    hours = {row["id"]: float(row["hours"]) for row in rows_of(ROUTES)}
    assert [len(task.shipments) for task in crises] == [2, 4, 7] * 3
    assert all(hours[route.id] == route.hours for task in crises for route in task.routes)
    assert {each.cargo for task in crises for each in task.shipments} == {
        "insulin",
        "LED TVs",
        "packaged snacks",
    }
    problems = [Problem(SHIPMENT, task, "turns") for task in crises]
    for policy, score in (("reference", 1), ("idle", 0)):
        scores = [each.facts.outcome.score for each in play(problems, SHIPMENT.policies[policy])]
        assert scores == pytest.approx([score] * 9)
    assert tasks(*flags) == crises
    assert not {task.id for task in tasks(*flags, "--split", "val")} & {task.id for task in crises}


def test_one_lane_of_short_routes_with_one_carrier_is_network_enough(tasks, tmp_path):
    shipments, routes = busy_day(tmp_path, 1, 2, 1)
    routes = changed(tmp_path, routes, {"Main 0": {"hours": 0.25}, "Ring 0": {"hours": 0.5}})
    assert len(tasks(*flags_for(shipments, routes), "--tier", "hard", "--count", 2)) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["shipment", "--shipments", SHIPMENTS, "--now", NOW], "both --shipments and --routes"),
        (["shipment", "--shipments", SHIPMENTS, "--routes", ROUTES], "needs --now"),
        (["shipment", *flags_for(), "--tier", "vizag"], "choose from easy, medium, hard"),
        (["shipment", *flags_for(), "--named"], "--named"),
        (["courier", *flags_for()], "for shipment alone"),
    ],
)
def test_flags_that_do_not_go_together(flags, cause, cli, tmp_path):
    result = cli("tasks", *flags, "-o", tmp_path / "day.jsonl")
    assert result.code == 2 and cause in result.err


def test_a_table_is_never_written_over(cli, tmp_path):
    routes = changed(tmp_path, ROUTES, {})
    assert cli("tasks", "shipment", *flags_for(routes=routes), "-o", routes).code == 2
    assert rows_of(routes) == rows_of(ROUTES)


def test_a_stated_eta_stands_until_a_move_ends_the_hold_up():
    task = crisis(shipments=[shipment(1, eta_h=11), shipment(2, eta_h=6)])
    assert "SHIP-001 on R1 eta 8pm" in last_observation(STATUS, prioritise(1), task=task)
    assert "SHIP-001 on R3 eta 8pm" in last_observation(STATUS, reroute(1, "R3"), task=task)
    assert "SHIP-001 on R2 eta 1pm" in last_observation(STATUS, reroute(1, "R2"), task=task)
    assert "eta_h" not in json.loads(crisis().model_dump_json())["shipments"][0]
    with pytest.raises(ValidationError, match="eta_h can't go with hubs"):
        voyage(shipments=[shipment(1, eta_h=30)])
