import json

import pytest

from dispatchlab.envs import Problem
from dispatchlab.envs.loop import Conversation
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.pack_route.days import ruled_task, vans
from tests.helpers import PACK_ROUTE, pack_problems, replay

FLEET = [{"id": "V1"}, {"id": "V2"}]
MORNING = vans(V1="AB", V2="C")


def day(windows=(None, (500, 900), None, None), **news):
    """By the morning's plan, V1 leaves A at 160 and B at 530, and V2 is back at 345."""
    return ruled_task(fleet=FLEET, windows_s=windows, news={"at_s": 300, "new_stops": ["D"], **news})


def test_a_van_that_is_out_of_action_brings_back_what_it_could_not_deliver():
    transcript = replay(PACK_ROUTE, day(van_out="V1"), MORNING, vans(V2="BD"))
    bulletin = transcript.messages[3]["content"]
    assert bulletin.startswith("News. V1 is out of action. New orders for S04.")
    assert "V2: shift 345-" in bulletin and "\nSeconds to DEPOT S02 S04\n" in bulletin
    assert transcript.facts.outcome.metrics == {"valid": True, "cost_s": 205 + 245 + 460}


def test_a_van_that_has_left_keeps_its_route_and_one_that_has_not_is_planned_anew():
    transcript = replay(PACK_ROUTE, day(), vans(V1="AC", V2="B"), vans(V2="BD"))
    assert "V1: shift 585-" in transcript.messages[3]["content"]
    assert transcript.facts.outcome.metrics["cost_s"] == 425 + 460


def test_a_stop_that_no_van_can_serve_after_the_news_costs_a_round_trip():
    task = day(windows=(None, (400, 420), None, None), van_out="V1")
    transcript = replay(PACK_ROUTE, task, MORNING, vans(V2="D"))
    assert "No van can serve S02 now" in transcript.messages[3]["content"]
    assert transcript.facts.outcome.metrics["cost_s"] == 205 + 245 + 250 + 210
    lines = PACK_ROUTE.describe(task, transcript.replies, "one_shot")
    assert lines[-1] == "  not served: B (P3): no van can serve it after the news"


def test_each_of_the_two_plans_earns_its_part():
    plays = [[vans(V1="A")], [MORNING], [MORNING, MORNING], [MORNING, vans(V2="B")], [MORNING, vans(V2="BD")]]
    totals = [ALL_REWARDS.total(replay(PACK_ROUTE, day(van_out="V1"), *replies)) for replies in plays]
    assert totals == sorted(set(totals))


@pytest.mark.parametrize("mode", PACK_ROUTE.modes)
def test_nothing_of_the_news_is_shown_before_it_comes(mode):
    def shown(task):
        conversation = Conversation(Problem(PACK_ROUTE, task, mode))
        conversation.advance(json.dumps([{"name": "get_orders"}, {"name": "get_travel_times"}]))
        return conversation.messages, conversation.situation(0).view

    assert shown(day(van_out="V1")) == shown(day((None, (500, 900), None, (1, 2)), at_s=9, van_out="V2"))
    assert "S04" not in str(shown(day()))


def test_the_sheet_and_the_drawing_hold_the_trips_before_and_after_the_news(cli, tmp_path):
    task = pack_problems("news", 1)[0].task
    (tmp_path / "day.jsonl").write_text(task.model_dump_json())
    files = [tmp_path / "day.jsonl", "-o", tmp_path / "sheet.csv", "--plot", tmp_path / "day.svg"]
    assert f": {task.reference.optimum_s} s" in cli("solve", "pack_route", *files).out
    for name in ("sheet.csv", "day.svg"):
        assert all(stop in (tmp_path / name).read_text() for stop in task.instance.stops)
