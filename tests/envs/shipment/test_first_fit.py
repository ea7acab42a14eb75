from statistics import fmean

import pytest

from dispatchlab.envs import Problem, play
from dispatchlab.envs.loop import demonstrate
from dispatchlab.envs.message_quality import MessageWeights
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
