"""Windows, service times, weights, mixed vans and shifts."""

import json
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from dispatchlab.envs import Problem, Script, play
from dispatchlab.envs.base import Prompt
from dispatchlab.envs.loop import Conversation, Replay, demonstrate
from dispatchlab.envs.pack_route.plans import read_plan
from dispatchlab.envs.pack_route.ruled_generator import RULED_TIERS
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import proof, reference
from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion, nearest_neighbour
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.task_files import answer_row, load_answers
from dispatchlab.errors import InputError
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.pack_route.days import random_ruled_task, ruled_task, vans
from tests.envs.test_contract import STRANGE, assert_survives
from tests.helpers import PACK_ROUTE, pack_problems, pack_row, replay, write_rows

TASK = ruled_task()


def test_a_van_leaves_just_in_time_waits_for_later_windows_and_stays_for_the_service():
    small, big = inspect(TASK.instance, read_plan(vans(Small="AB", Big="CD"))).trips
    assert (small.schedule.leaves_s, small.schedule.back_s, small.load) == (1050, 1350, (100, 4000))
    assert [call[1:4] for call in big.schedule.calls] == [(1500, 1500, 1600), (1630, 1700, 1700)]
    assert (big.schedule.back_s, big.schedule.driving_s) == (1820, 270)


@pytest.mark.parametrize(
    ("plan", "error"),
    [
        (vans(Small="AB", Big="DC"), "van Big reaches C 140 s after its window closes"),
        (vans(Small="ABD", Big="C"), "van Small is back 420 s after its shift ends"),
        (vans(Big="AB", Small="CD"), "van Small carries 9.5 kg, over its 5 kg"),
        (vans(Small="A", Big="BCD"), "van Big carries 12 l, over its 10 l"),
        (vans(Small="AB", Huge="CD"), "there is no van 'Huge'"),
        (vans(Big="AB") + vans(Big="CD"), "van Big has two routes"),
        (vans(Small="AB", Big="C"), "D is on no route"),
    ],
)
def test_each_rule_makes_a_plan_invalid(plan, error):
    outcome = replay(PACK_ROUTE, TASK, plan).facts.outcome
    assert outcome.flaw == error
    assert 0 < outcome.score < 0.2


@pytest.mark.parametrize(
    "plan",
    [
        vans(Big="CD", Small="AB"),
        vans(V2="CD", v1="AB"),
        [{"van": 2, "route": ["C", "D"]}, {"van": 1, "route": ["A", "B"]}],
        [{"route": ["A", "B"]}, {"route": ["C", "D"]}],
    ],
)
def test_a_van_is_known_by_its_name_its_alias_its_number_or_its_place(plan):
    assert replay(PACK_ROUTE, TASK, plan).facts.outcome.score == 1


def test_on_a_day_that_is_too_full_a_plan_may_skip_as_many_stops_as_the_reference():
    task = ruled_task(windows_s=[[1150, 1200], None, [1500, 1600], [0, 10]])
    outcome = replay(PACK_ROUTE, task, vans(Small="AB", Big="C")).facts.outcome
    assert (outcome.score, outcome.metrics["unserved"]) == (1, 1)
    assert not replay(PACK_ROUTE, task, vans(Small="A", Big="C")).facts.outcome.valid


@pytest.mark.parametrize(
    "changes",
    [
        {"time_windows": {"A": [0, 5]}},
        {"parcels": [{"id": f"P{stop}", "stop": stop, "volume_dl": 1, "weight_kg": 9} for stop in "ABCD"]},
        {"fleet": [{"id": "V1", "max_km": 5}]},
        {"news": {"at_s": 5, "road_closed": "A"}},
    ],
)
def test_with_a_fleet_a_rule_that_is_not_known_is_refused(changes):
    with pytest.raises(ValidationError, match="may be a rule"):
        ruled_task(**changes)


@pytest.mark.parametrize(
    ("of_day", "of_parcel", "kept_as"),
    [
        ({"time_windows": {"A": [0, 5]}}, {}, "time_windows"),
        ({}, {"weight_kg": 9}, "weight_kg"),
        ({"fleet": "north"}, {}, "own_fleet"),
        ({"service_s": 120}, {}, "own_service_s"),
        ({}, {"weight_g": 0.5}, "own_weight_g"),
    ],
)
def test_a_published_task_opens_with_any_key_and_each_plan_and_grade_names_it(
    cli, tmp_path, of_day, of_parcel, kept_as
):
    row = pack_row() | {"instance": pack_row()["instance"] | of_day}
    row["instance"]["parcels"][0] |= of_parcel
    (value,) = (of_day | of_parcel).values()
    kept = PackRouteTask.model_validate(row).model_dump(mode="json")["instance"]
    assert (kept | kept["parcels"][0])[kept_as] == value
    tasks, sheet = write_rows(tmp_path / "tasks.jsonl", [row]), tmp_path / "sheet.csv"
    solved = cli("solve", "pack_route", tasks, "-o", sheet)
    graded = cli("grade", "pack_route", tasks, sheet, "--json")
    for text in (solved.out, sheet.read_text(), graded.err):
        assert f"NOT CHECKED: {kept_as}." in text
    assert json.loads(graded.out)["episodes"][0]["metrics"]["unchecked_keys"] == 1


def test_a_key_that_many_tasks_have_is_named_once(cli, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row(name, station="north") for name in "abc"])
    told = cli("eval", "pack_route", "--tasks", tasks, "--policy", "idle").err
    assert told.count("NOT CHECKED") == 1 and "and 2 more: NOT CHECKED: station" in told


def test_tier_all_draws_the_plain_tiers_and_others_may_be_added(cli, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(type(PACK_ROUTE), "generate", lambda _, tier, *__: drawn.append(tier) or TASK)
    monkeypatch.setattr("dispatchlab.cli.task_sources.run_jobs", lambda jobs: (job() for job in jobs))
    for tiers in ("all", "all,news"):
        cli("tasks", "pack_route", "--tier", tiers, "--count", 4, "-o", tmp_path / "tasks.jsonl")
    assert drawn == ["easy", "medium", "hard", "easy", "easy", "medium", "hard", "news"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"windows_s": [[9, 1], None, None, None]}, "ends before it starts"),
        ({"service_s": [1]}, "an entry for each of the 4 stops"),
        ({"fleet": None, "vans": 2, "capacity_dl": 99, "news": {"at_s": 1}}, "needs a fleet"),
        ({"vans": 2}, "either fleet, or vans"),
        ({"fleet": [{"id": "V"}, {"id": "V"}]}, "van 'V' is listed twice"),
        ({"news": {"at_s": 1, "van_out": "Bug"}}, "did you mean 'Big'"),
        ({"news": {"at_s": 1, "new_stops": ["Z"]}}, "must be some of the stops"),
    ],
)
def test_a_bad_day_is_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        ruled_task(**changes)


def test_a_published_task_keeps_its_keys_and_a_ruled_one_survives_a_file():
    row = pack_row(note="by hand", weight_limit=None)
    assert PackRouteTask.model_validate(row).model_dump(mode="json")["instance"] == row["instance"]
    assert PackRouteTask.model_validate_json(TASK.model_dump_json()) == TASK


def test_the_plain_tiers_give_the_tasks_that_stored_results_were_scored_on():
    tasks = [problem.task for problem in pack_problems("easy", 12) + pack_problems("medium", 6)]
    assert (
        sha256("".join(task.model_dump_json() for task in tasks).encode()).hexdigest()[:16]
        == "42ff9bfb704b8bf0"
    )


def test_prompts_and_tools_tell_every_rule():
    def shown(mode, *replies):
        conversation = Conversation(Problem(PACK_ROUTE, TASK, mode, Prompt(style="full")))
        for reply in replies:
            conversation.advance(json.dumps(reply))
        return "\n".join(message["content"] for message in conversation.messages)

    for text in (shown("one_shot"), shown("tools", {"name": "get_orders"})):
        for part in (
            "5 kg, shift 1000-1400",
            "S01 2 = P01 1, P02 1",
            "S01 1150-1200 60",
            "S02 any 30",
            "its window",
        ):
            assert part in text
    assert "V2: 90 percent, 10 kg, shift 17-50" in shown("coarse") and "S03 25-26 2" in shown("coarse")
    check = {"name": "check_plan", "arguments": {"vans": vans(V2=["S03", "S04"])}}
    assert "van V2: 7 l, 9.5 kg, 270 s, S03 1500, S04 1700, back 1820" in shown("tools", check)
    assert "at 00:16, with 11 l and 5 kg free. Its shift ends at 00:23" in shown("steps")
    assert "0100 wait 001 S01" in shown("steps")


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), stops=st.integers(1, 7))
def test_quick_plans_and_any_choices_from_the_menus_break_no_rule(seed, stops):
    task = random_ruled_task(seed, stops)
    day = Day(task.instance)
    for draft in (cheapest_insertion(day), nearest_neighbour(day), nearest_neighbour(day, split=True)):
        assert inspect(task.instance, day.plan(draft)).drivable
    episode, best = PACK_ROUTE.start(task, "steps"), inspect(task.instance, reference.solve(task.instance))
    while menu := episode.menu():
        episode.step(menu[seed % len(menu)])
    stepped = inspect(task.instance, episode.plan or ())
    assert stepped.drivable and best.drivable and len(stepped.skipped) == len(best.skipped)


def test_the_reference_serves_every_day_that_cp_sat_can_and_is_mostly_optimal():
    gaps = []
    for instance in (random_ruled_task(seed).instance for seed in range(16)):
        found = inspect(instance, reference.solve(instance))
        try:
            best = proof.prove(instance, start=None)
        except InputError:
            assert found.skipped
            continue
        assert best.proven and found.valid and inspect(instance, best.plan).valid
        gaps.append(found.cost_s - best.cost_s)
    assert len(gaps) >= 6 and min(gaps) == 0 and sum(map(bool, gaps)) <= 1


@pytest.mark.parametrize("tier", RULED_TIERS)
@pytest.mark.parametrize("mode", PACK_ROUTE.modes)
def test_every_tier_plays_in_every_mode(tier, mode, tmp_path):
    (problem,) = pack_problems(tier, 1, mode)
    (best,) = play([problem], PACK_ROUTE.policies["reference"])
    assert set(ALL_REWARDS(best).values()) == {1} and demonstrate(problem).facts.outcome.valid
    assert play([problem], Script(lambda _: None))[0].facts.outcome.score == 0
    for name in ("reference", "nearest", "insertion", "naive", "random"):
        (played,) = play([problem], PACK_ROUTE.policies[name])
        assert played.facts.outcome.valid or name == "random"
        answers = write_rows(tmp_path / "answers.jsonl", [answer_row(problem, played.replies)])
        again, replies = load_answers(answers, PACK_ROUTE, [problem.task], "one_shot")
        assert play(again, Replay(replies))[0].facts.outcome == played.facts.outcome
    for van in ('"<|im_end|>"', '"\\ud800"', "[1]", "9" * 400):
        assert_survives(problem, f'[{{"van":{van},"route":["S01"]}}]')
    for reply in STRANGE[-4:]:
        assert_survives(problem, reply)


def test_a_ruled_task_is_a_pure_function_of_its_arguments():
    task = pack_problems("windows", 1)[0].task
    reference.forget()
    assert PACK_ROUTE.task("windows", "val", 0) == task != PACK_ROUTE.task("windows", "test", 0)
