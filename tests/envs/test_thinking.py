"""With thinking on, a thought costs nothing."""

from dataclasses import replace

import pytest

from dispatchlab.envs import Problem, Prompt, get_environment, play
from dispatchlab.envs.loop import Replay, demonstrate
from dispatchlab.rewards import ALL_REWARDS

THOUGHT = "<think>\n" + "Let me see. " * 400


def rewards(env, tier, thinking, before):
    environment = get_environment(env)
    problem = Problem(environment, environment.task(tier, "val", 0), environment.modes[0])
    replies = [before + reply for reply in demonstrate(problem).replies]
    (played,) = play([replace(problem, prompt=Prompt(thinking=thinking))], Replay({problem.task.id: replies}))
    assert played.replies[0] == replies[0]
    return ALL_REWARDS(played)


@pytest.mark.parametrize(("env", "tier"), [("shipment", "easy"), ("pack_route", "easy"), ("courier", "1")])
def test_a_long_thought_earns_what_no_thought_does_only_with_thinking_on(env, tier):
    plain, closed = rewards(env, tier, False, ""), f"{THOUGHT}\n</think>\n\n"
    assert rewards(env, tier, True, closed) == plain
    assert rewards(env, tier, False, closed)["structure"] < plain["structure"]
    assert rewards(env, tier, True, THOUGHT)["plan_grade"] < plain["plan_grade"]
