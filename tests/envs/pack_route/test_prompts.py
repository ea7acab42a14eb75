import pytest

from dispatchlab.envs.pack_route.prompts import describe
from dispatchlab.envs.pack_route.task import PackRouteTask
from tests.helpers import PACK_ROUTE, pack_row, replay

TASK = PackRouteTask.model_validate(pack_row())


def test_volumes_are_shown_by_stop_largest_first():
    assert describe(TASK.instance, True).splitlines()[2:6] == ["C 60", "A 50 = P1 30, P2 20", "B 50", "D 10"]


def test_travel_times_come_as_a_matrix_or_as_nearest_neighbours():
    assert "\nB 100 20 0 220 230\n" in describe(TASK.instance, full_matrix=True)
    assert "\nB 110/100: A 20, C 220, D 230\n" in describe(TASK.instance, full_matrix=False)


@pytest.mark.parametrize("mode", PACK_ROUTE.modes)
def test_nothing_shown_depends_on_the_answer_key(mode):
    other = PackRouteTask.model_validate(pack_row() | {"reference": {"optimum_s": 1, "floor_s": 0}})
    assert replay(PACK_ROUTE, TASK, "[]", mode=mode).messages == replay(PACK_ROUTE, other, "[]", mode=mode).messages
