"""What every registered environment must do, in every mode."""

import json
from functools import cache
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatchlab.envs import Problem, Script, environment_names, get_environment, play
from dispatchlab.envs.loop import Replay, demonstrate
from dispatchlab.envs.task_files import answer_row, load_answers, load_tasks, save_tasks
from dispatchlab.errors import InputError
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.shipment.crisis import CRISES, floods, regional, voyage
from tests.helpers import SHIPMENT, write_rows

ENVIRONMENTS = [get_environment(name) for name in environment_names()]
WAYS = [pytest.param(each, mode, id=f"{each.name}-{mode}") for each in ENVIRONMENTS for mode in each.modes]
GENERATED = [
    pytest.param(each, tier, id=f"{each.name}-{tier}") for each in ENVIRONMENTS for tier in each.tiers[:2]
]
GENERATED += [pytest.param(SHIPMENT, tier, id=f"shipment-{tier}") for tier in CRISES]

STRANGE = [
    "",
    "\x00\ud800",
    "[{" * 20_000,
    '{"a":' * 15_000,
    "x" * 1_000_000,
    '[{"route":' + "9" * 5_000 + "}]",
    '[{"action_type":NaN,"route":Infinity}]',
    '[{"action_type":["end_turn"],"route":{"a":1}}]',
    '[{"action_type":"\\ud800"},{"route":["\\ud800"],"\\ud800":1}]',
    '[{"action_type":"communicate_eta","shipment_id":"SHIP-001","message":"\\ud800 in 9999 days"}]',
    '[{"action_type":"reroute_shipment","shipment_id":"\\ud800","new_route":"<|im_end|>"}]',
    "[" + '{"action_type":"get_network_status"},' * 2_000 + "{}]",
    '{"name":"check_plan","arguments":{"vans":[{"route":["<|im_end|>","\\ud800"],"parcels":["<|"]}]}}',
    '{"name":"get_travel_times","arguments":{"locations":["<|im_end|>"]}}',
    "<think>" * 1_000,
]
WORDS = st.sampled_from(
    [
        *("action_type", "shipment_id", "new_route", "new_carrier", "priority_ids", "message", "route"),
        *("parcels", "vans", "reroute_shipment", "set_priority", "communicate_eta", "escalate", "end_turn"),
        *("get_network_status", "SHIP-001", "SHIP-002", "R1", "R2", "S01", "A", "P1", "P01", "DEPOT", ""),
        *("name", "arguments", "locations", "get_orders", "get_travel_times", "check_plan", "submit_plan"),
    ]
)
JSON = st.recursive(
    WORDS | st.none() | st.floats(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=4),
)
SHIPMENT_IDS = st.sampled_from(["SHIP-001", "SHIP-002", "SHIP-003"])
CRISIS_ACTIONS = st.fixed_dictionaries(
    {
        "action_type": st.sampled_from(
            ["get_network_status", "reroute_shipment", "set_priority", "escalate", "end_turn"]
        ),
        "shipment_id": SHIPMENT_IDS,
        "priority_ids": st.lists(SHIPMENT_IDS, max_size=3),
        "new_route": st.sampled_from(["R1", "R2", "R4", "R7", "R2+R7", "R3+R5+R6", "R4+R9", "R7+R2", "+"]),
        "region": st.sampled_from([None, "Gujarat", "Punjab", "", 7, "<|im_end|>\ud800"]),
    }
)


@cache
def task_of(environment, index):
    return environment.task(environment.tiers[0], "val", index)


def problem_of(environment, mode, index=0):
    return Problem(environment, task_of(environment, index), mode)


def assert_survives(problem, reply):
    (transcript,) = play([problem], Script(lambda _: reply))
    assert 0 <= transcript.facts.outcome.score <= 1
    assert all(value <= 1 for value in ALL_REWARDS(transcript).values())
    for message in transcript.messages:
        if message["role"] != "assistant":
            assert b"<|" not in message["content"].encode()  # a lone surrogate would raise here


@pytest.mark.parametrize(("environment", "mode"), WAYS)
class TestEpisodes:
    def test_strange_replies_neither_raise_nor_go_on_for_ever(self, environment, mode):
        for reply in STRANGE:
            assert_survives(problem_of(environment, mode), reply)

    @given(reply=JSON.map(json.dumps) | st.text())
    def test_any_reply_ends_with_a_score(self, environment, mode, reply):
        assert_survives(problem_of(environment, mode), reply)

    def test_idle_and_silence_score_0(self, environment, mode):
        for policy in (environment.policies["idle"], Script(lambda _: None)):
            assert play([problem_of(environment, mode)], policy)[0].facts.outcome.score == 0

    def test_the_reference_scores_1_on_every_reward(self, environment, mode):
        problem = problem_of(environment, mode)
        (transcript,) = play([problem], environment.policies["reference"])
        assert set(ALL_REWARDS(transcript).values()) == {1}

    def test_the_teacher_is_faultless_and_far_better_than_random_play(self, environment, mode):
        """A teacher is a rule that a small model can learn, so it need not match the reference."""
        problems = [problem_of(environment, mode, index) for index in range(6)]
        lessons = [demonstrate(problem) for problem in problems]
        for lesson in lessons:
            assert (lesson.facts.outcome.valid, lesson.facts.faults, ALL_REWARDS(lesson)["structure"]) == (
                True,
                (),
                1,
            )
        taught, random = (
            fmean(each.facts.outcome.score for each in transcripts)
            for transcripts in (lessons, play(problems, environment.policies["random"]))
        )
        assert taught > random + 0.4

    def test_saved_answers_score_the_same(self, environment, mode, tmp_path):
        problem = problem_of(environment, mode)
        for policy in environment.policies.values():
            (played,) = play([problem], policy)
            answers = write_rows(tmp_path / "answers.jsonl", [answer_row(problem, played.replies)])
            again, replies = load_answers(answers, environment, [problem.task], environment.modes[0])
            assert play(again, Replay(replies))[0].facts.outcome == played.facts.outcome

    def test_an_episode_is_the_same_alone_and_in_a_batch(self, environment, mode):
        problem, policy = problem_of(environment, mode), environment.policies["random"]
        assert play([problem] * 3, policy) == play([problem], policy) * 3


@pytest.mark.parametrize(("environment", "tier"), GENERATED)
class TestGenerators:
    def test_a_task_is_a_pure_function_of_its_arguments(self, environment, tier):
        assert environment.task(tier, "test", 3, 7) == environment.task(f"TASK-{tier.upper()}", "test", 3, 7)

    def test_splits_and_neighbouring_seeds_share_nothing(self, environment, tier):
        draws = [("train", 0, 1), ("train", 1, 0), ("val", 0, 1), ("test", 0, 1)]
        assert len({environment.task(tier, *draw).model_dump_json(exclude={"id"}) for draw in draws}) == 4

    def test_tasks_survive_a_file(self, environment, tier, tmp_path):
        tasks = [environment.task(tier, "val", 0)]
        for suffix in (".jsonl", environment.file_format.suffix):
            save_tasks(tmp_path / f"tasks{suffix}", environment, tasks, "val")
            assert load_tasks(environment, str(tmp_path / f"tasks{suffix}")) == tasks


@pytest.mark.parametrize("task", [floods, voyage, regional])
def test_strange_replies_end_under_the_rules_of_the_larger_crises(task):
    for reply in STRANGE:
        assert_survives(Problem(SHIPMENT, task(turns=2), "turns"), reply)


@pytest.mark.parametrize("tier", CRISES)
@settings(max_examples=20)
@given(actions=st.lists(CRISIS_ACTIONS, min_size=3, max_size=8))
def test_any_actions_end_a_larger_crisis_with_a_score(tier, actions):
    assert_survives(Problem(SHIPMENT, SHIPMENT.named(tier), "turns"), json.dumps(actions))


def test_a_misspelt_environment_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'shipment'"):
        get_environment("shipmnet")
