import json

import pytest

from dispatchlab.envs import Problem, Script, get_environment, play
from dispatchlab.envs.loop import play_on
from dispatchlab.report.reading import RunRecord
from dispatchlab.report.review import costliest_reply, review_episode
from dispatchlab.runs import RunFolder
from dispatchlab.stage import WARM_START
from tests.helpers import SHIPMENT, shipment_problems
from tests.report.scripted_runs import scripted_run

SOLVER = SHIPMENT.policies["reference"]


def test_the_one_bad_reply_is_found_and_the_solvers_stands_beside_it():
    (problem,) = shipment_problems("easy", 1)
    good = play([problem], SOLVER)[0].replies
    bad = json.dumps([move | {"new_route": "R99"} for move in json.loads(good[1])])
    replies = play_on(problem, [good[0], bad], SOLVER).replies
    mistake = costliest_reply(problem, replies, SOLVER)
    assert (mistake.number, mistake.reply, mistake.better_reply) == (2, bad, good[1])
    assert mistake.reachable_before == 1 > mistake.reachable_after
    assert costliest_reply(problem, good, SOLVER) is None


def test_stopping_can_be_the_mistake():
    (problem,) = shipment_problems("easy", 1)
    good = play([problem], SOLVER)[0].replies
    mistake = costliest_reply(problem, good[:1], SOLVER)
    assert (mistake.number, mistake.reply, mistake.better_reply) == (2, None, good[1])


@pytest.mark.parametrize("problem", shipment_problems("medium", 2), ids=[0, 1])
def test_the_search_finds_what_trying_every_reply_does(problem):
    replies = play([problem], SHIPMENT.policies["naive"])[0].replies
    reach = [play_on(problem, replies[:n], SOLVER).facts.outcome.score for n in range(len(replies) + 1)]
    falls = [reach[n] - reach[n + 1] for n in range(len(replies))]
    assert costliest_reply(problem, replies, SOLVER).number == falls.index(max(falls)) + 1


def test_a_decision_from_a_menu_is_held_against_the_teachers():
    courier = get_environment("courier")
    problem = Problem(courier, courier.task("1", "val", 0), "steps")
    replies = play([problem], Script(lambda now: now.menu[0]))[0].replies
    mistake = costliest_reply(problem, replies, courier.teacher(problem.task))
    assert mistake.reply == replies[mistake.number - 1] != mistake.better_reply


def test_a_score_that_other_rules_gave_is_pointed_out(run):
    record = RunRecord(RunFolder(scripted_run(run, "idle", "reference")))
    episode = record.stages[WARM_START].episodes[0].model_copy(update={"score": 0.5})
    (reason,) = review_episode(record, episode, drawn=False).reasons
    assert reason.endswith("score the episode 1.00.")
