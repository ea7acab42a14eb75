import pytest

from dispatchlab.envs import Problem
from dispatchlab.envs.loop import demonstrate
from dispatchlab.envs.pack_route.players.largest_first import largest_first
from dispatchlab.envs.pack_route.task import PackRouteTask
from tests.helpers import PACK_ROUTE, pack_problems, pack_row


def task_with(*volumes, **changes):
    row = pack_row()
    for parcel, volume in zip(row["instance"]["parcels"], volumes, strict=True):
        parcel["volume_dl"] = volume
    row["instance"] |= changes
    return PackRouteTask.model_validate(row | {"reference": None})


def test_the_first_van_fills_until_the_rest_fits_in_the_second():
    assert largest_first(task_with(10, 10, 30, 60, 45).instance).splitlines() == [
        "need 55: C 60 60 done; rest D B A",
        '[{"route":["C"]},{"route":["A","B","D"]}]',
    ]


def test_a_stop_that_is_too_much_is_split():
    assert largest_first(task_with(30, 20, 50, 60, 10).instance).splitlines() == [
        "need 70: C 60 60 more, A 50 110 over, P1 30 90 done; rest A B D",
        '[{"route":["A","C"],"parcels":["P1"]},{"route":["A","B","D"],"parcels":["P2"]}]',
    ]


@pytest.mark.parametrize(
    "task",
    [task_with(30, 20, 50, 60, 10, vans=3), task_with(1, 1, 1, 1, 1), task_with(45, 5, 50, 60, 39)],
    ids=["three vans", "one van is enough", "the rule overloads a van"],
)
def test_where_the_rule_fails_the_reference_teaches(task):
    assert largest_first(task.instance) is None
    assert demonstrate(Problem(PACK_ROUTE, task, "coarse")).facts.outcome.score == 1


def test_what_the_rule_teaches_is_valid_and_in_good_form():
    taught = [demonstrate(problem) for problem in pack_problems("easy", 12, "coarse")]
    assert sum(each.messages[-1]["content"].startswith("need") for each in taught) >= 10
    assert all(each.facts.outcome.valid and each.facts.forms[0].concise for each in taught)


@pytest.mark.parametrize("mode", ["one_shot", "full_matrix", "tools"])
def test_other_modes_are_taught_the_best_plan(mode):
    assert all(demonstrate(each).facts.outcome.score == 1 for each in pack_problems("easy", 4, mode))
