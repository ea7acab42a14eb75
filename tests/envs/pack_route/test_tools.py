import json

import pytest

from dispatchlab.envs import ActionResult, Problem, Script, play
from dispatchlab.envs.pack_route import CheckPlan, GetFleet, GetTravelTimes, SubmitPlan, Van
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.rewards import Structure
from tests.helpers import PACK_ROUTE, pack_row, replay

TASK = PackRouteTask.model_validate(pack_row())
BEST = [{"route": ["A", "B"]}, {"route": ["C", "D"]}]


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def played(*replies):
    return replay(PACK_ROUTE, TASK, *replies, mode="tools")


def test_the_prompt_holds_only_counts_and_capacity():
    assert played().messages[1]["content"] == "4 stops, 5 parcels, 2 vans of 10 l"


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (call("get_orders"), "Litres by stop, largest first\nS03 6\nS01 5 = P01 3, P02 2\nS02 5\nS04 1"),
        (f"<tool_call>\n{json.dumps(call('get_fleet'))}\n</tool_call>", "2 vans of 10 l"),
        (
            call("get_travel_times", locations=["S02", "DEPOT"]),
            "Seconds to S02 DEPOT\nS02 0 100\nDEPOT 110 0",
        ),
        (call("check_plan", vans=BEST), "valid, 480 s, 9 checks left\nvan 1: 10 l, 210 s\nvan 2: 7 l, 270 s"),
        (call("get_travel_times", locations=["E"]), "Error: unknown location 'E'"),
        (call("submit_plan"), 'Error: vans must be a list of {"route":[...]}'),
        (call("dance"), "Error: unknown tool"),
    ],
)
def test_tool_results(reply, result):
    assert played(reply).messages[-1]["content"] == result


def test_a_check_gives_20_errors_at_most_and_can_be_used_10_times():
    check = call("check_plan", vans=[{"route": [f"X{number}" for number in range(30)]}])
    results = [message["content"] for message in played(*[check] * 11).messages[3::2]]
    assert [result.count("unknown stop") for result in results] == [20] * 10 + [0]
    assert "no checks are left" in results[-1]


def test_the_first_submission_ends_the_episode():
    transcript = played([call("submit_plan", vans=[]), call("submit_plan", vans=BEST)], call("get_fleet"))
    assert (len(transcript.replies), transcript.facts.outcome.score) == (1, 0)


def test_a_checked_plan_that_is_never_submitted_scores_0_after_40_replies():
    reply = json.dumps(call("check_plan", vans=BEST))
    (transcript,) = play([Problem(PACK_ROUTE, TASK, "tools")], Script(lambda _: reply))
    assert (len(transcript.replies), transcript.facts.outcome.score) == (40, 0)


def test_structure_pays_for_well_formed_calls_and_one_submission():
    submit = call("submit_plan", vans=BEST)
    assert Structure()(played(call("get_fleet"), submit)) == 1
    for worse in ([call("get_fleet")], [call("dance"), submit], ["hello", submit], [[submit, submit]]):
        assert Structure()(played(*worse)) < 1


def test_a_transcript_lists_each_call_with_what_came_of_it():
    plan = (Van(route=("A", "B")), Van(route=("C", "D")))
    looks = [call("get_fleet"), call("dance"), call("get_travel_times", locations=["E"])]
    ending = [call("check_plan", vans=BEST), call("submit_plan", vans=BEST), call("get_fleet")]
    assert played(looks, "hello", ending).actions == (
        (
            ActionResult(GetFleet(), "2 vans of 10 l"),
            ActionResult(None, error="unknown tool"),
            ActionResult(GetTravelTimes(("E",)), error="unknown location 'E'"),
        ),
        (ActionResult(None, error='reply with {"name":...,"arguments":{...}}'),),
        (
            ActionResult(
                CheckPlan(plan), "valid, 480 s, 9 checks left\nvan 1: 10 l, 210 s\nvan 2: 7 l, 270 s"
            ),
            ActionResult(SubmitPlan(plan), "Submitted"),
            ActionResult(GetFleet(), error="not run: the plan was already submitted"),
        ),
    )


def test_a_one_shot_reply_is_listed_as_a_submission():
    plan = (Van(route=("A", "B")), Van(route=("C", "D")))
    assert replay(PACK_ROUTE, TASK, BEST).actions == ((ActionResult(SubmitPlan(plan)),),)
    assert replay(PACK_ROUTE, TASK, "no").actions == (
        (ActionResult(None, error="no plan that can be read"),),
    )
