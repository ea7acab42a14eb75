import json

import pytest

from dispatchlab.envs.pack_route.prompts import describe, describe_coarsely
from dispatchlab.envs.pack_route.task import PackRouteTask
from tests.helpers import PACK_ROUTE, pack_row

TASK = PackRouteTask.model_validate(pack_row())


def test_volumes_are_shown_by_stop_largest_first():
    assert describe(TASK.instance, True).splitlines()[2:6] == ["C 60", "A 50 = P1 30, P2 20", "B 50", "D 10"]


def test_travel_times_come_as_a_matrix_or_as_nearest_neighbours():
    assert "\nB 100 20 0 220 230\n" in describe(TASK.instance, full_matrix=True)
    assert "\nB 110/100: A 20, C 220, D 230\n" in describe(TASK.instance, full_matrix=False)


def test_the_coarse_prompt_rounds_shares_up_and_ranks_the_stops():
    lines = describe_coarsely(TASK.instance.model_copy(update={"capacity_dl": 90})).splitlines()
    assert lines[0] == "2 vans, 189 percent of a van in all"
    assert lines[2:4] == ["C 67", "A 56 = P1 34, P2 23"]
    assert "B: A C D" in lines


def test_a_name_with_spaces_is_quoted():
    task = PackRouteTask.model_validate_json(TASK.model_dump_json().replace('"C"', '"Dock 4"'))
    assert '"Dock 4" 60' in describe(task.instance, full_matrix=False)


@pytest.mark.parametrize("mode", PACK_ROUTE.modes)
def test_no_prompt_tool_result_or_view_holds_any_of_the_answer_key(mode):
    """What is shown is the same with the key, with another and with none, so it holds no part of it."""
    task = PACK_ROUTE.task("easy", "val", 0)
    plan = task.model_dump(mode="json")["reference"]["plans"]["ffd"] or []
    tools = ["get_orders", "get_fleet", "get_travel_times", "check_plan", "nonsense", "submit_plan"]

    def shown(**changes):
        episode = PACK_ROUTE.start(task.model_copy(update=changes), mode)
        calls = [json.dumps({"name": tool, "arguments": {"vans": plan}}) for tool in tools]
        return [episode.opening(), *((episode.step(call), episode.view()) for call in calls)]

    assert shown() == shown(reference=TASK.reference) == shown(reference=None, meta=None)
