import json
from types import SimpleNamespace

import pytest

from dispatchlab.envs import Problem, play
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.lm.calibration import TokenBudget
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.policy import ModelPolicy
from tests.helpers import PACK_ROUTE, pack_row, replay
from tests.tiny import CHATML, tiny_tokenizer

DAY = PackRouteTask.model_validate(pack_row())
PLAN = json.dumps([{"route": ["A", "B"]}, {"route": ["C", "D"]}])
OPENS_A_THOUGHT = CHATML + "{% if add_generation_prompt %}{{ '<think>\n' }}{% endif %}"


@pytest.mark.parametrize(
    ("template", "text", "score"),
    [(CHATML, PLAN, 1), (OPENS_A_THOUGHT, PLAN, 0), (OPENS_A_THOUGHT, f"So.</think>{PLAN}", 1)],
    ids=["no thought", "left open", "closed"],
)
def test_a_plan_inside_a_thought_that_the_template_opened_scores_0_also_when_saved(template, text, score):
    chat = ChatFormat(tiny_tokenizer(template), thinking=True)
    sampler = SimpleNamespace(sample=lambda _: [SimpleNamespace(ids=chat.reply(text), logprobs=None)])
    policy = ModelPolicy(sampler, chat, TokenBudget(reply=200, episode=2000))
    (played,) = play([Problem(PACK_ROUTE, DAY, "one_shot")], policy)
    assert played.facts.outcome.score == score
    assert replay(PACK_ROUTE, DAY, *played.replies).facts.outcome.score == score
