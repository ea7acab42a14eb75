"""Rollouts, groups and credit, with no model."""

import pytest

from dispatchlab.lm.chat import Tokens
from dispatchlab.rewards import Rewards
from dispatchlab.train.step.collect import Collected
from dispatchlab.train.step.credit import advantages_by_token, reward_spread
from dispatchlab.train.step.metrics import step_metrics
from dispatchlab.train.step.rollout import Group, Rollout
from tests.helpers import SHIPMENT, replay, shipment_problems

PROBLEM = shipment_problems("easy", 1)[0]
TRANSCRIPT = replay(SHIPMENT, PROBLEM.task, "hello")


def group(*rewards):
    def rollout(reward):
        values = {} if reward is None else {"mine": reward}
        return Rollout([1], [2, 3, 4, 5], [0] * 4, [range(2), range(3, 4)], TRANSCRIPT, values, reward)

    return Group(PROBLEM, "shipment/easy", list(map(rollout, rewards)))


def metrics_of(*groups):
    return step_metrics(Collected(list(groups), list(groups)))


def test_a_rollout_knows_the_span_of_each_reply():
    tokens = Tokens()
    for context, reply in (([1, 2], [3, 4, 5]), ([6], [7])):
        tokens.add_context(context)
        tokens.add_reply(reply)
    rollout = Rollout.scored(tokens, TRANSCRIPT, Rewards(plan_grade={}))
    assert (rollout.prompt, rollout.completion) == ([1, 2], [3, 4, 5, 6, 7])
    assert rollout.replies == [range(3), range(4, 5)]


def test_each_token_of_a_reply_gets_the_lead_over_the_groups_mean():
    assert advantages_by_token(group(3, 1)) == [[1, 1, 0, 1], [-1, -1, 0, -1]]


def test_a_rollout_that_no_reward_applies_to_is_neither_credited_nor_counted_as_0():
    assert [each[0] for each in advantages_by_token(group(3, None, 1))] == [1, 0, -1]
    assert metrics_of(group(3, None, 1))["shipment/easy/mine"] == 2
    assert advantages_by_token(group(None, None)) == [[0] * 4] * 2


@pytest.mark.parametrize("scale", ["none", "group", "batch"])
def test_the_rounding_of_equal_rewards_gives_no_credit(scale):
    tied = group(0.1 + 0.2, 0.3, 0.3)
    assert advantages_by_token(tied, reward_spread(scale, tied, tied.rewards)) == [[0] * 4] * 3
    assert metrics_of(tied, group(0, 1))["tied_groups"] == 0.5
