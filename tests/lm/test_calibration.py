from dataclasses import replace

import pytest

from dispatchlab.envs.loop import demonstrate
from dispatchlab.errors import InputError
from dispatchlab.lm.calibration import calibrate
from dispatchlab.lm.loading import PretrainedModel
from tests.helpers import shipment_problems


def test_the_reference_fits_the_default_budget_on_tasks_it_was_not_sized_on(tiny_dir):
    base, problems = PretrainedModel.open(str(tiny_dir)), shipment_problems("medium", 100)
    budget = calibrate(problems[:24], base).budget
    for transcript in map(demonstrate, problems[24:]):
        assert len(base.chat.episode(transcript.messages).ids) <= budget.episode
        assert max(len(base.chat.reply(reply)) for reply in transcript.replies) <= budget.reply


@pytest.mark.parametrize(
    ("context", "limits", "named"),
    [
        (100, {}, "the context of"),
        (8192, {"max_reply": 5}, "max_reply_tokens"),
        (8192, {"max_episode": 99}, "max_episode"),
    ],
)
def test_limits_that_would_cut_off_the_reference_are_refused(tiny_dir, context, limits, named):
    base = replace(PretrainedModel.open(str(tiny_dir)), context=context)
    with pytest.raises(InputError, match=f"task shipment-easy-val-s0-0 is too long.*{named}"):
        calibrate(shipment_problems("easy", 1), base, **limits)


@pytest.mark.parametrize(("max_reply", "thought"), [(None, 1024), (400, 200)])
def test_with_thinking_on_every_reply_has_room_for_a_thought(tiny_dir, max_reply, thought):
    problems, base = shipment_problems("easy", 1), PretrainedModel.open(str(tiny_dir), thinking=True)
    transcript, budget = (
        demonstrate(problems[0]),
        calibrate(problems, replace(base, context=10**6), max_reply).budget,
    )
    assert max(len(base.chat.reply(reply)) for reply in transcript.replies) + thought <= budget.reply
    assert (
        len(base.chat.episode(transcript.messages).ids) + thought * len(transcript.replies) <= budget.episode
    )
    assert calibrate(problems, replace(base, context=2000), max_reply).budget.episode == 2000
