"""Tasks as a dispatcher writes them."""

import pytest
from pydantic import ValidationError

from dispatchlab.envs import Problem, play
from dispatchlab.envs.task_files import load_tasks, save_tasks
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.shipment.crisis import LEGS, crisis, leg, route, voyage
from tests.envs.shipment.test_scores import task_in
from tests.helpers import SHIPMENT


def solved(task):
    return play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies["reference"])[0]


def test_a_real_day_is_read_solved_and_saved_whole(tmp_path):
    task = task_in("today-real")
    transcript = solved(task)
    briefing = transcript.messages[1]["content"]
    for given in ("Tue 9am", "for City Pharmacy", "due to vehicle breakdown", "due to heavy rain"):
        assert given in briefing
    assert set(ALL_REWARDS(transcript).values()) == {1}
    assert (task.shipments[2].value, SHIPMENT.doubts(task)) == (45000.5, [])
    save_tasks(tmp_path / "again.jsonl", SHIPMENT, [task], "val")
    assert load_tasks(SHIPMENT, str(tmp_path / "again.jsonl")) == [task]


@pytest.mark.parametrize("start", ["Tue 09:00", "Tue 9:00", "2026-12-29 09:00", "2026-12-29T09:00"])
def test_a_start_may_be_a_weekday_or_a_date(start):
    assert crisis(start=start).start_minute == (24 + 9) * 60


@pytest.mark.parametrize("start", ["01/02/2026 09:00", "2026-02-30 09:00", "Tue", "Tue 24:00", ""])
def test_any_other_start_is_refused(start):
    with pytest.raises(ValidationError, match="such as 'Tue 09:00' or '2026-12-29 09:00'"):
        crisis(start=start)


def test_spaces_round_a_hyphen_make_no_second_lane():
    assert task_in("lane-typo") == task_in("monsoon")


def with_second_lane(lane):
    return crisis(routes=[route("R1", 4, ("heavy", 0)), route("R2", 4, ("clear", 1), lane=lane)])


@pytest.mark.parametrize("lane", ["mumbai-pune", "Mumbai\u2013Pune", " Mumbai-Pune "])
def test_nor_do_case_and_dashes(lane):
    assert with_second_lane(lane) == with_second_lane("Mumbai-Pune")


def test_a_misspelt_lane_or_place_gets_a_note():
    assert SHIPMENT.doubts(with_second_lane("Mumbia-Pune")) == [
        "no shipment can use 'Mumbia-Pune'; did you mean 'Mumbai-Pune'?"
    ]
    stray = voyage(routes=[*LEGS, leg("R6", "Kakinda-Chennai", 9)])
    assert SHIPMENT.doubts(stray) == ["no shipment can use 'Kakinda'; did you mean 'Kakinada'?"]
    assert [SHIPMENT.doubts(SHIPMENT.named(tier)) for tier in SHIPMENT.tiers] == [[]] * 6


def test_the_note_is_shown_once_and_is_no_term_of_use(cli, tmp_path):
    task, tasks = with_second_lane("Mumbia-Pune"), tmp_path / "tasks.jsonl"
    save_tasks(tasks, SHIPMENT, [task], "val")
    result = cli("solve", "shipment", tasks, "-o", tmp_path / "answers.jsonl")
    assert (result.code, result.err.count("did you mean 'Mumbai-Pune'?")) == (0, 1)
    assert SHIPMENT.notice(task) is None
