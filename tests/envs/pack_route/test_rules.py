from math import exp

import pytest
from pydantic import ValidationError

from dispatchlab.config import load_curriculum
from dispatchlab.envs.pack_route.plans import read_plan
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.task import PackRouteTask
from tests.helpers import PACK_ROUTE, PHASES, pack_row, replay

TASK = PackRouteTask.model_validate(pack_row())


def vans(*entries):
    """ "AB:P1 P2" is the route A, B with two listed parcels."""
    parts = [entry.partition(":") for entry in entries]
    return [{"route": list(stops), "parcels": parcels.split()} for stops, _, parcels in parts]


def outcome(reply):
    return replay(PACK_ROUTE, TASK, reply).facts.outcome


def test_a_valid_plan_pays_for_both_depot_legs_and_may_fill_a_van_exactly():
    assert outcome(vans("AB", "CD")).metrics == {"valid": True, "cost_s": 480}
    assert outcome({"vans": vans("BA", "CD")}).score == pytest.approx(0.2 + 0.8 * exp(-(25 / 180) / 0.5))


def test_vans_may_share_a_stop_if_they_list_its_parcels():
    assert inspect(TASK.instance, read_plan(vans("AB:P2", "ACD:P1"))).loads_dl == (70, 100)
    assert outcome(vans("AB:P2", "ACD:P1")).valid


@pytest.mark.parametrize(
    ("plan", "error", "clean"),
    [
        (vans("AB", "CD", ""), "3 vans are used", 5),
        (vans("ABX", "CD"), "unknown stop 'X'", 5),
        ([{"route": ["A", "DEPOT", "B"]}, *vans("CD")], "unknown stop 'DEPOT'", 5),
        (vans("AB:P9", "CD"), "unknown parcel 'P9'", 5),
        (vans("ABA", "CD"), "repeats A", 5),
        (vans("AB:P1 P2", "ACD"), "van 2 drops nothing at A", 5),
        (vans("AB:P1 P1", "CD"), "P1 is listed twice", 5),
        (vans("AB:P5", "CD"), "skips its stop D", 5),
        (vans("AB", "C"), "D is on no route", 4),
        (vans("AB:P2", "ACD"), "P1 is at the shared stop A", 4),
        (vans("ABD", "C"), "van 1 carries 11 l", 1),
    ],
)
def test_an_invalid_plan_is_graded_by_its_clean_parcels(plan, error, clean):
    assert any(error in each for each in inspect(TASK.instance, read_plan(plan)).errors)
    assert outcome(plan).score == pytest.approx(0.2 * clean / 5)
    assert outcome(plan).metrics == {"valid": False, "cost_s": None}


@pytest.mark.parametrize("reply", ["no idea", [{"stops": ["A"]}], [{"route": "A"}], {"plan": []}])
def test_no_plan_scores_0(reply):
    assert outcome(reply).score == 0


@pytest.mark.parametrize("phase", PHASES)
def test_rewards_rank_valid_plans_first_and_the_rest_by_misplaced_volume(phase):
    rewards = load_curriculum("pack_route").phases[phase].rewards
    best_first = [
        vans("AB", "CD"),
        vans("BA:P2", "DAC:P1"),
        vans("ABA", "CD"),  # nothing misplaced
        vans("ABD", "C"),  # 10 dl over
        vans("ABC", "D"),  # 60 dl over
        vans("A", "B", "C", "D"),  # 70 dl in vans that don't exist
        [],
        "no idea",
    ]
    totals = [rewards.total(replay(PACK_ROUTE, TASK, plan)) for plan in best_first]
    assert totals == sorted(set(totals), reverse=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"travel_s": [[0, 1], [1, 0]]}, "must be 5 by 5"),
        ({"travel_s": [[-1] * 5] * 5}, "greater than or equal to 0"),
        ({"stops": ["A", "B", "C", "C"]}, "'C' is listed twice"),
        ({"stops": ["A", "B", "C", "E"]}, "unknown stop 'D'"),
        ({"capacity_dl": 59}, "'P4' .* is larger than a van"),
        ({"vans": 1}, "fleet is too small"),
    ],
)
def test_a_bad_task_is_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        PackRouteTask.model_validate(pack_row(**changes))
