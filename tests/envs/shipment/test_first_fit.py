import json
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest

from dispatchlab.envs import Problem, play
from dispatchlab.envs.loop import demonstrate, play_on, resume
from dispatchlab.envs.message_quality import MessageWeights
from dispatchlab.envs.shipment.actions import Escalate, GetStatus, SetPriority, write_reply
from dispatchlab.rewards import Structure
from tests.envs.shipment.crisis import CRISES, crisis, sample, shipment
from tests.helpers import SHIPMENT

FIRST_FIT = SHIPMENT.policies["first_fit"]


def test_the_scratch_line_counts_the_room_down():
    assert demonstrate(Problem(SHIPMENT, crisis(), "turns")).replies[1].splitlines() == [
        "R2 room 1, 001 queued to R2 room 0, 002 queued waits",
        '[{"action_type":"reroute_shipment","shipment_id":"SHIP-001","new_route":"R2"}]',
    ]


@pytest.mark.parametrize("mode", SHIPMENT.modes)
@pytest.mark.parametrize(("tier", "least"), [("easy", 0.99), ("medium", 0.7), ("hard", 0.7)])
@pytest.mark.slow
def test_it_scores_well_in_perfect_form_and_without_a_fault(tier, least, mode):
    transcripts = play(sample(tier, mode), FIRST_FIT)
    assert fmean(each.facts.outcome.score for each in transcripts) >= least
    assert {(Structure()(each), each.facts.faults) for each in transcripts} == {(1, ())}


@pytest.mark.parametrize("ids", [["[]", "{}"], ['[{"a', "b"], [letter * 60 for letter in "abcd"]])
def test_ids_that_would_spoil_the_scratch_line_leave_it_out(ids):
    task = crisis(shipments=[shipment(1, id=key) for key in ids])
    transcript = demonstrate(Problem(SHIPMENT, task, "turns"))
    assert Structure()(transcript) == 1
    assert transcript.facts.outcome.score > 0.5


@pytest.mark.parametrize("tier", CRISES)
def test_the_reference_teaches_the_larger_crises(tier):
    assert SHIPMENT.teacher(SHIPMENT.named(tier)) is SHIPMENT.policies["reference"]


def test_the_varied_teacher_tells_the_truth_at_several_lengths():
    transcripts = play(sample("easy"), SHIPMENT.policies["first_fit_varied"])
    messages = [message for each in transcripts for message in each.facts.customers.values()]
    lengths = {message.text.split()[0]: len(message.text) for message in messages}
    assert len(lengths) == 4
    assert max(lengths.values()) > 3 * min(lengths.values())
    assert {MessageWeights(effort=0).quality(message) for message in messages} == {0.9}


def test_the_exploring_teacher_adds_only_last_resorts_and_only_in_the_last_turn():
    problems = sample("medium")
    exploring = play(problems, SHIPMENT.policies["first_fit_exploring"])
    tried = []
    for plain, each in zip(play(problems, FIRST_FIT), exploring, strict=True):
        assert (Structure()(each), each.facts.faults) == (1, ())
        usual, actions = ([done.action for reply in one.actions for done in reply] for one in (plain, each))
        last_turn = max(place for place, action in enumerate(actions) if isinstance(action, GetStatus))
        assert actions[:last_turn] == usual[:last_turn]
        tried.append({type(action) for action in actions[last_turn:]})
        assert {MessageWeights(effort=0).quality(told) for told in each.facts.customers.values()} == {0.9}
    for resort in (SetPriority, Escalate):
        assert 0 < sum(resort in kinds for kinds in tried) < len(tried)


def test_the_scratch_line_says_whether_the_last_resorts_follow():
    problem = Problem(SHIPMENT, crisis(turns=1), "turns")
    situation = resume(problem, demonstrate(problem).replies[:1]).situation(0)
    replies = SHIPMENT.policies["first_fit_exploring"].reply([replace(situation, draw=n) for n in range(200)])
    (plain, count), (exploring, _) = Counter(replies).most_common()
    assert plain == f"1/1 last; {FIRST_FIT.reply([situation])[0]}" and 100 < count < 140
    scratch, actions = exploring.splitlines()
    assert scratch == "1/1 last resorts; R2 room 1, 001 queued to R2 room 0, 002 queued first"
    assert json.loads(actions)[1:] == [
        {"action_type": "set_priority", "priority_ids": ["SHIP-002"]},
        {"action_type": "escalate", "shipment_id": "SHIP-002", "reason": "no usable route"},
    ]


@pytest.mark.parametrize("mode", SHIPMENT.modes)
def test_it_never_gives_priority_to_more_than_the_rules_allow(mode, monkeypatch):
    monkeypatch.setattr("dispatchlab.envs.shipment.players.first_fit._ODDS_OF_THE_LAST_RESORTS", 1)
    task = crisis(shipments=[shipment(number) for number in range(1, 7)])
    (transcript,) = play([Problem(SHIPMENT, task, mode)], SHIPMENT.policies["first_fit_exploring"])
    lists = [
        done.action for reply in transcript.actions for done in reply if isinstance(done.action, SetPriority)
    ]
    assert [len(each.priority_ids) for each in lists] == [3]
    assert transcript.facts.faults == ()


def test_it_escalates_no_shipment_a_second_time(monkeypatch):
    monkeypatch.setattr("dispatchlab.envs.shipment.players.first_fit._ODDS_OF_THE_LAST_RESORTS", 1)
    early = write_reply([GetStatus(), Escalate(shipment_id="SHIP-002")])
    problem = Problem(SHIPMENT, crisis(turns=1), "turns")
    transcript = play_on(problem, [early], SHIPMENT.policies["first_fit_exploring"])
    assert "002 queued first" in transcript.replies[1] and transcript.facts.faults == ()
