import pytest

from dispatchlab.config import load_curriculum
from dispatchlab.envs import Facts, Fault, Outcome, Transcript, TurnForm
from dispatchlab.rewards import ALL_REWARDS, Communication, PlanGrade, Rewards, Routing, Structure
from tests.envs.shipment.crisis import END, STATUS, crisis, played, reroute, route, shipment

PERFECT = TurnForm(1, concise=True, opened=True, closed=True)


def transcript(**facts):
    usual = {
        "outcome": Outcome(1),
        "forms": (PERFECT,) * 5,
        "progress": 1,
        "customers": {},
        "turns": 5,
        "items": 4,
    }
    return Transcript("task", "turns", (), Facts(**usual | facts))


@pytest.mark.parametrize(
    ("fault", "reward", "cost"),
    [
        (Fault.DUPLICATE_END_TURN, "structure", 0.5 / 5),
        (Fault.REPEATED_STATUS, "structure", 0.3 / 5),
        (Fault.CONGESTED_ROUTE, "routing", 0.6 / 4),
        (Fault.INVALID_ROUTE, "routing", 0.8 / 4),
        (Fault.NO_EFFECT, "routing", 0.05 / 4),
        (Fault.SPAM_MESSAGE, "communication", 0.5 / 4),
    ],
)
@pytest.mark.parametrize("rewards", [ALL_REWARDS, load_curriculum("shipment").phase4.rewards])
def test_at_full_strength_each_fault_costs_one_reward_its_penalty_over_the_tasks_size(
    rewards, fault, reward, cost
):
    clean = rewards(transcript())
    assert rewards(transcript(faults=(fault, fault))) == pytest.approx(
        clean | {reward: clean[reward] - 2 * cost}
    )


def test_a_reward_that_does_not_apply_is_none_and_adds_nothing():
    bare = transcript(progress=None, customers=None)
    assert (Routing()(bare), Communication()(bare)) == (None, None)
    assert Rewards(routing=Routing(), plan_grade=PlanGrade(weight=2)).total(bare) == 2


def test_an_invalid_plan_has_no_grade_reward():
    assert PlanGrade()(transcript(outcome=Outcome(0.2, flaw="overloaded"))) == 0


def test_structure_rises_with_each_rule_that_is_kept():
    plays = [
        [],
        ["Certainly!"],
        ['[{"action_type"'],
        [{"action_type": "dance"}],
        [END],
        [STATUS, END],
        [STATUS, END] * 3,
    ]
    values = [Structure()(played(*replies)) for replies in plays]
    assert values == sorted(set(values))
    assert (values[0], values[-1]) == (0, 1)


def test_good_replies_do_not_dilute_a_bad_one():
    assert Structure()(played(STATUS, "oops", reroute(1, "R2"), END)) == Structure()(
        played(STATUS, "oops", END)
    )


def test_routing_weighs_hours_and_shipments_as_the_score_does():
    routes = [route("R1", 4, ("heavy", 0)), route("R2", 4, ("clear", 2)), route("R3", 4.5, ("moderate", 2))]
    # Both keep their SLA. Of 5h each, one saves all and the other 3h.
    slower = played([reroute(1, "R2"), reroute(2, "R3")], task=crisis(routes=routes))
    assert Routing()(slower) == pytest.approx((0.4 * 8 / 10 + 0.3) / 0.7)
    unequal = crisis(routes=routes, shipments=[shipment(1, perishable=True), shipment(2)])
    assert Routing()(played(reroute(1, "R2"), task=unequal)) == pytest.approx(2 / 3)


def test_a_rewards_penalties_take_at_most_1_unless_one_of_them_is_set_higher():
    loop = transcript(faults=(Fault.INVALID_ACTION,) * 999 + (Fault.REPEATED_STATUS,) * 999)
    assert (Routing()(loop), Structure()(loop)) == (1 - 1, 1 - 1)
    assert Routing(penalties={"invalid_action": 3})(loop) == 1 - 3


@pytest.mark.parametrize(
    ("reward", "fault"),
    [
        (Structure(), Fault.REPEATED_STATUS),
        (Routing(), Fault.NO_EFFECT),
        (Communication(), Fault.SPAM_MESSAGE),
    ],
)
def test_a_reward_loses_at_most_one_however_many_faults_an_environment_reports(reward, fault):
    assert reward(transcript(faults=(fault,) * 1000)) == pytest.approx(reward(transcript()) - 1)
