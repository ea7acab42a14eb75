import json
from collections import Counter
from dataclasses import replace

from dispatchlab.envs import Problem, play
from dispatchlab.envs.loop import resume
from tests.envs.shipment.crisis import crisis, sample
from tests.helpers import SHIPMENT

NAIVE = SHIPMENT.policies["naive"]
STATUS = '[{"action_type":"get_network_status"}]'


def draws(problem, replies, count):
    situation = resume(problem, replies).situation(0)
    answers = NAIVE.reply([replace(situation, draw=draw) for draw in range(count)])
    return [(note, json.loads(actions)) for note, actions in map(str.splitlines, answers)]


def test_it_always_notes_the_open_route_and_takes_it_no_more_often_than_another():
    drawn = draws(Problem(SHIPMENT, crisis(), "turns"), [STATUS], 600)
    assert {note.partition(":")[0] for note, _ in drawn} == {"R2 open, 001 queued"}
    moves = Counter(actions[0].get("new_route", actions[0]["action_type"]) for _, actions in drawn)
    assert {"R2", "set_priority", "escalate", "end_turn"} < set(moves)
    assert max(moves.values()) < 1.5 * min(moves.values())


def test_it_shows_a_change_of_carrier():
    assert any("new_carrier" in reply for each in play(sample("medium"), NAIVE) for reply in each.replies)


def test_it_notes_a_lane_in_which_no_route_is_open():
    notes = [reply.partition("\n")[0] for each in play(sample("medium"), NAIVE) for reply in each.replies]
    assert any("none open" in note for note in notes)
