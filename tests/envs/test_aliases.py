"""A model sees a company's task as one of ours, and its answers come back in the company's names."""

import json
import re
from pathlib import Path

import pytest

from dispatchlab.envs import Problem, play
from dispatchlab.envs.loop import Replay, demonstrate
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.shipment import Communicate, Reroute, SetPriority
from dispatchlab.envs.shipment.episode import ShipmentEpisode
from dispatchlab.envs.shipment.generators.draws import CARRIERS
from dispatchlab.envs.task_files import answer_row, load_answers, load_tasks
from tests.envs.shipment.crisis import END, STATUS, crisis, reroute, route, shipment, tell
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, read_rows, replay, write_rows

CASES = Path(__file__).parent / "alias_cases"
(TODAY,), (RENAMED,) = (
    load_tasks(SHIPMENT, str(CASES / name)) for name in ("today.jsonl", "today-renamed.jsonl")
)
DAY = PackRouteTask.model_validate(pack_row())
OUR_NAME = re.compile(rf"\b(SHIP-\d+|R\d+|[SP]\d+|{'|'.join(CARRIERS)})\b")


def in_company_names(text):
    """Backwards, so that nothing can lean on the order in which our names sort."""
    return OUR_NAME.sub(lambda name: f"{name[0][::-1].lower()} é/co", text)


def of_a_company(task):
    return type(task).model_validate_json(in_company_names(task.model_dump_json()))


def regraded(problem, replies, tmp_path):
    answers = write_rows(tmp_path / "answers.jsonl", [answer_row(problem, replies)])
    problems, saved = load_answers(answers, problem.environment, [problem.task], problem.mode)
    return answers.read_text(), play(problems, Replay(saved))[0]


@pytest.mark.parametrize("mode", SHIPMENT.modes)
def test_a_model_cannot_tell_the_companys_crisis_from_the_same_one_in_our_names(mode):
    ours = demonstrate(Problem(SHIPMENT, RENAMED, mode))
    theirs = replay(SHIPMENT, TODAY, *ours.replies, mode=mode)
    assert theirs.messages == ours.messages
    assert theirs.facts.outcome == ours.facts.outcome
    assert ours.facts.outcome.score > 0.8


@pytest.mark.parametrize("mode", PACK_ROUTE.modes)
def test_a_model_cannot_tell_the_companys_day_from_the_same_one_in_our_names(mode, tmp_path):
    task = PACK_ROUTE.task("easy", "val", 0)
    ours, problem = (
        demonstrate(Problem(PACK_ROUTE, task, mode)),
        Problem(PACK_ROUTE, of_a_company(task), mode),
    )
    theirs = demonstrate(problem)
    assert (theirs.messages, theirs.facts) == (ours.messages, ours.facts)
    saved, again = regraded(problem, theirs.replies, tmp_path)
    assert not OUR_NAME.search(saved)
    assert again.facts.outcome == theirs.facts.outcome


@pytest.mark.parametrize("tier", SHIPMENT.tiers)
def test_every_tier_plays_alike_in_a_companys_names(tier, tmp_path):
    task = SHIPMENT.named(tier)
    problem = Problem(SHIPMENT, of_a_company(task), "turns")
    ours, theirs = play([Problem(SHIPMENT, task, "turns"), problem], SHIPMENT.policies["reference"])
    assert ours.aliases == {}
    assert theirs.facts.outcome == ours.facts.outcome
    assert not any("é/co" in message["content"] for message in theirs.messages)
    saved, again = regraded(problem, theirs.replies, tmp_path)
    assert not OUR_NAME.search(saved)
    assert (again.facts, again.actions) == (theirs.facts, theirs.actions)


@pytest.mark.parametrize("policy", ["reference", "random", "first_fit"])
@pytest.mark.parametrize("tier", ["medium", "vizag"])
def test_replies_in_the_companys_names_come_out_as_they_would_with_no_aliases(tier, policy):
    task = SHIPMENT.named(tier)
    (ours,) = play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies[policy])
    replies, plain = (
        list(map(in_company_names, ours.replies)),
        ShipmentEpisode(of_a_company(task), one_shot=False),
    )
    for reply in replies:
        plain.step(reply)
    assert replay(SHIPMENT, of_a_company(task), *replies).facts == plain.finish()


def test_actions_and_messages_to_customers_come_back_in_the_companys_names():
    priority = {"action_type": "set_priority", "priority_ids": ["SHIP-002"]}
    reply = [reroute(1, "R2"), priority, tell(1, "SHIP-001 now takes R2, not R22."), END]
    transcript = replay(SHIPMENT, TODAY, STATUS, reply)
    message = "CN-884121 now takes Mumbai-Pune Expressway, not R22."
    assert [each.action for each in transcript.actions[1][:3]] == [
        Reroute(shipment_id="CN-884121", new_route="Mumbai-Pune Expressway"),
        SetPriority(priority_ids=("CN-884122",)),
        Communicate(shipment_id="CN-884121", message=message),
    ]
    assert transcript.facts.customers["CN-884121"].text == message


def test_no_alias_is_a_name_that_the_company_uses():
    task = crisis(
        carriers=["Atlas Freight", "Kite"],
        routes=[
            route("NH48", 4, ("heavy", 0)),
            route("R1", 4, ("clear", 2)),
            route("R2 bypass", 5, ("clear", 2)),
        ],
        shipments=[
            shipment(2, route="NH48", carrier="Kite"),
            shipment(1, id="CN-1", route="NH48", carrier="Kite"),
            shipment(1, id="CN-2", route="NH48", carrier="Kite"),
        ],
        disruptions=[{"cause": "strike", "carrier": "Kite"}],
    )
    transcript = replay(SHIPMENT, task, [reroute(2, "R1"), reroute(1, "R4", new_carrier="Delta")])
    assert transcript.aliases == {
        **{"SHIP-001": "CN-1", "SHIP-003": "CN-2", "R3": "NH48", "R4": "R2 bypass"},
        **{"Delta": "Atlas Freight", "Eagle": "Kite"},
    }
    assert [each.action for each in transcript.actions[0]] == [
        Reroute(shipment_id="SHIP-002", new_route="R1"),
        Reroute(shipment_id="CN-1", new_route="R2 bypass", new_carrier="Atlas Freight"),
    ]


def test_stops_that_look_like_ours_or_like_the_depot_keep_their_meaning():
    task = PackRouteTask.model_validate_json(
        DAY.model_dump_json().replace('"B"', '"S01"').replace('"D"', '"Depot"')
    )
    for first, last in (("A", "Depot"), ("S02", "S04")):
        plan = [{"route": ["depot", first, "S01"]}, {"route": ["C", last, "DEPOT"]}]
        assert replay(PACK_ROUTE, task, plan).facts.outcome.score == 1


def test_a_plan_is_described_and_faulted_in_the_companys_names():
    reply = json.dumps([{"route": ["S01", "S02"]}, {"route": ["S03"]}])
    assert replay(PACK_ROUTE, DAY, reply).facts.outcome.flaw == "D is on no route"
    assert PACK_ROUTE.describe(DAY, [reply], "one_shot")[1].endswith("DEPOT > A > B > DEPOT")
    check = replay(
        PACK_ROUTE, DAY, {"name": "check_plan", "arguments": {"vans": json.loads(reply)}}, mode="tools"
    )
    assert "S04 is on no route" in check.messages[-1]["content"]
    assert "D is on no route" in check.actions[0][0].result


def test_a_vans_row_knows_no_aliases():
    vans = [{"route": ["S01", "S02"]}, {"route": ["S03", "S04"]}]
    outcome = replay(PACK_ROUTE, DAY, *PACK_ROUTE.from_answer({"vans": vans}, "one_shot")).facts.outcome
    assert outcome.flaw == "van 1 visits the unknown stop 'S01'"


def test_solve_saves_the_companys_names_and_eval_saves_the_aliases_beside_the_messages(cli, tmp_path):
    tasks, saved = CASES / "today.jsonl", tmp_path / "saved.jsonl"
    assert cli("solve", "shipment", tasks, "-o", saved).code == 0
    assert "CN-884121" in saved.read_text() and not OUR_NAME.search(saved.read_text())
    assert cli("eval", "shipment", "--tasks", tasks, "--policy", "reference", "-o", saved).code == 0
    assert read_rows(saved)[0]["aliases"]["R1"] == "NH48"


def test_names_in_our_style_get_aliases_if_their_numbers_are_far_from_ours():
    task = crisis(
        routes=[route("R1", 4, ("heavy", 0)), route("R48", 4, ("clear", 1)), route("R12", 5, ("clear", 1))],
        shipments=[shipment(1, id="SHIP-731"), shipment(2)],
    )
    assert replay(SHIPMENT, task).aliases == {"SHIP-001": "SHIP-731", "R2": "R48"}
    day = PackRouteTask.model_validate_json(DAY.model_dump_json().replace('"A"', '"S417"'))
    assert replay(PACK_ROUTE, day).aliases["S01"] == "S417"
