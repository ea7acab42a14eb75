"""`credit: reply`, first with a scripted model and then in the real trainer."""

import json
from dataclasses import dataclass, replace
from math import isnan

import pytest
import torch

from dispatchlab.config import Phase
from dispatchlab.envs import Problem, play
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.errors import InputError
from dispatchlab.evaluation import evaluate
from dispatchlab.lm.calibration import TokenBudget
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.policy import ModelPolicy
from dispatchlab.lm.samplers.base import Sample
from dispatchlab.train.planning.teacher import FileTeacher, PolicyTeacher
from dispatchlab.train.stages.validation import ValResult
from dispatchlab.train.stages.warm_start import example
from dispatchlab.train.step import Step
from dispatchlab.train.step.advice import warnings_of
from dispatchlab.train.step.imitation import Imitation
from dispatchlab.train.step.reply_groups import ReplyGroups
from tests.conftest import RECIPES
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, read_rows, shipment_problems, write_rows
from tests.train.runs import interrupted_after, stage_run, weights

CRISIS = shipment_problems("easy", 1)[0]
STATUS, END = (f'[{{"action_type":"{each}"}}]' for each in ("get_network_status", "end_turn"))
COURIER = "[{env: courier, tier: 1, mode: steps}]"
STEPS = ["--curriculum", RECIPES / "steps.yaml"]


@dataclass
class OneProblem:
    problem: Problem

    def __getitem__(self, index):
        return self.problem

    def kind(self, index):
        return "only"

    def rollout_seed(self, index, member):
        return f"{index}/{member}"


@dataclass
class Scripted:
    """A sampler whose reply follows from the slot, and from the number of replies before it."""

    chat: ChatFormat
    write: object

    def sample(self, requests):
        replies = [
            self.write(each.slot, self.chat.text(each.context).count("assistant") - 1) for each in requests
        ]
        written = [
            self.chat.reply(reply)[: each.max_tokens] for reply, each in zip(replies, requests, strict=True)
        ]
        return [Sample(ids, [-1.0] * len(ids)) for ids in written]


@pytest.fixture(scope="module")
def chat(tiny_dir):
    return PretrainedModel.open(str(tiny_dir)).chat


def phase(**settings):
    usual = {
        "tasks": [{"env": "shipment", "tier": "easy"}],
        "steps": 1,
        "learning_rate": 1,
        "credit": "reply",
    }
    return Phase.model_validate(
        usual | {"group_size": 2, "states": 1, "rewards": {"plan_grade": {}}} | settings
    )


def run_step(chat, write, teacher="first_fit", episode_tokens=5000, **settings):
    recipe = phase(**settings)
    imitation = Imitation(chat, teacher, recipe.imitate_choices) if recipe.imitation else None
    step = Step(ReplyGroups(OneProblem(CRISIS), recipe, None, imitation), imitation=recipe.imitation)
    budget = TokenBudget(reply=200, episode=episode_tokens)
    return step(range(recipe.states), lambda seeds: ModelPolicy(Scripted(chat, write), chat, budget, seeds))


def rescue_or_not(slot, replies):
    """Both read the status. Then one gives greedy's moves, and the other ends the turn."""
    if replies == 1 and slot == 0:
        return play([CRISIS], SHIPMENT.policies["greedy"])[0].replies[1]
    return END if replies else STATUS


def test_a_state_whose_replies_agree_is_skipped_and_each_reply_of_the_next_has_its_own_credit(chat):
    experience = run_step(chat, rescue_or_not)
    (group,) = experience.groups
    rescue, idle = group.rollouts
    assert rescue.prompt == idle.prompt and STATUS in chat.text(rescue.prompt)
    assert chat.text(idle.completion) == END
    assert rescue.reward > 0.5 and idle.reward == 0
    assert (
        set(experience.advantages[0]) == {rescue.reward / 2} == {-each for each in experience.advantages[1]}
    )
    assert experience.metrics["tied_groups"] == 0.5
    assert experience.metrics["replies/GetStatus/tied_groups"] == 1
    assert experience.metrics["replies/Reroute/entropy"] == len(rescue.completion)


def test_the_critic_plays_on_from_each_reply(chat):
    _, ended = run_step(chat, rescue_or_not, critic="greedy").groups[0].rollouts
    assert ended.transcript.replies[:2] == [STATUS, END]
    assert len(ended.transcript.replies) > 3 and ended.reward > 0.3


def test_no_critic_makes_good_a_reply_that_was_cut_off(chat):
    ramble = (
        run_step(chat, lambda slot, _: "so " * 500 if slot else STATUS, critic="greedy").groups[0].rollouts[1]
    )
    assert (ramble.cut_off, ramble.reward, len(ramble.transcript.replies)) == (True, 0, 1)


def test_a_step_is_filled_from_further_episodes_and_gives_up_on_a_model_that_never_varies(chat):
    filled = run_step(chat, rescue_or_not, states=3)
    assert [group.tied for group in filled.groups] == [False] * 3
    stuck = run_step(chat, lambda *_: END, states=3)
    assert [group.tied for group in stuck.groups] == [True] * 3
    assert (stuck.metrics["tied_groups"], stuck.metrics["episodes/did_nothing"]) == (1, 1)


def test_the_critic_can_begin_each_episode_and_leave_the_model_the_last_replies(chat):
    (played,) = play([CRISIS], SHIPMENT.policies["first_fit"])
    experience = run_step(
        chat,
        lambda slot, _: "no plan" if slot else END,
        critic="first_fit",
        last_replies=1,
        states=2,
        rewards={"structure": {}},
    )
    whole = chat.episode(played.messages)
    assert len(experience.groups) == 2
    for group in experience.groups:
        ended, rambled = group.rollouts
        assert ended.prompt == rambled.prompt == whole.ids[: whole.reply_starts[-1]]
        assert ended.transcript.replies == [*played.replies[:-1], END]
        assert chat.text(ended.completion) == END and ended.reward > rambled.reward
    assert "episodes/score" not in experience.metrics


def test_the_model_plays_all_of_an_episode_that_is_shorter_than_its_share(chat):
    shared, alone = (run_step(chat, rescue_or_not, critic="greedy", last_replies=each) for each in (99, None))
    assert (shared.rollouts, shared.metrics) == (alone.rollouts, alone.metrics)


def test_a_critic_that_uses_up_the_episodes_tokens_is_an_error(chat):
    whole = chat.episode(play([CRISIS], SHIPMENT.policies["first_fit"])[0].messages)
    with pytest.raises(InputError, match="no room to reply; raise max_episode_tokens"):
        run_step(
            chat, rescue_or_not, episode_tokens=whole.reply_starts[-1], critic="first_fit", last_replies=1
        )


def test_only_credit_by_reply_has_a_critic_to_begin():
    with pytest.raises(ValueError, match="last_replies: needs `credit: reply`"):
        phase(credit="episode", last_replies=2)


def test_imitation_adds_the_teachers_reply_to_the_same_state_and_leaves_the_comparison_alone(chat):
    plain = run_step(chat, rescue_or_not)
    taught = run_step(chat, rescue_or_not, imitation=0.25)
    *drawn, shown = taught.rollouts
    assert taught.advantages[:2] == plain.advantages and set(taught.advantages[2]) == {0.25}
    assert shown.prompt == drawn[0].prompt and all(map(isnan, shown.logprobs))
    assert chat.text(shown.completion) == play([CRISIS], SHIPMENT.policies["first_fit"])[0].replies[1]
    assert taught.metrics == plain.metrics


def test_a_teacher_can_be_imitated_in_all_but_its_random_choices(chat):
    def imitated(choices):
        (group,) = run_step(chat, rescue_or_not, "naive", imitation=1, imitate_choices=choices).groups
        row = group.demonstration
        return [chat.text(row.completion[span.start : span.stop]) for span in row.replies]

    (whole,), (before, *_, after) = imitated(True), imitated(False)
    note, actions = whole.splitlines()
    assert "open" in before and note.startswith(before) and before != note
    assert whole.endswith(after) and actions[1:] in after


@pytest.mark.parametrize(("choices", "kept"), [(False, True), (True, False)])
def test_a_tied_state_is_kept_where_every_reply_misses_what_the_teacher_is_sure_of(chat, choices, kept):
    experience = run_step(
        chat, lambda _, replies: END if replies else STATUS, imitation=1, imitate_choices=choices
    )
    (group,) = experience.groups
    assert group.tied
    assert (group.rollouts[0].transcript.replies[: group.rollouts[0].first_reply] == [STATUS]) is kept


def test_a_reply_is_trained_up_to_the_last_token_that_was_in_doubt(chat):
    rollout = run_step(chat, rescue_or_not).rollouts[0]
    sure = [-0.01] * (len(rollout.completion) - 3)
    assert replace(rollout, logprobs=[-2, -0.01, -1, *sure]).up_to_its_last_doubt().replies == [range(3)]


@pytest.mark.parametrize(
    ("figures", "setting"),
    [
        ({"episodes/did_nothing": 1, "episodes/score": 0}, "less skilled critic"),
        ({"reply_entropy": 0.001}, "trainer.entropy_coef"),
        ({"cut_off": 1}, "imitation or beta"),
        ({"reply_entropy": 0.001, "episodes/score": 1}, None),
        ({}, None),
    ],
)
def test_a_phase_that_has_gone_wrong_is_told_which_setting_to_change(figures, setting):
    sound = {"tied_groups": 0.5, "score": 0.9, "episodes/score": 0.4, "reply_entropy": 1, "cut_off": 0}
    sound |= {"episodes/did_nothing": 0}
    warnings = warnings_of([sound] * 10 + [sound | figures] * 10, phase(critic="greedy"))
    assert [setting in each for each in warnings.values()] == ([True] if setting else [])
    assert not warnings_of([sound] * 18 + [sound | figures] * 2, phase(critic="greedy"))


def test_a_users_reward_and_imitation_train_by_reply_on_the_tree_as_off_it(train, run):
    own = ["--set", f"rewards.short.function={RECIPES}/house.py:short", "--set", "imitation=0.5"]
    command = ["--phase", 1, "--init-from", "base", "--set", "credit=reply", "--set", "states=2", *own]
    command += ["--set", "trainer.optim=sgd", "--restart"]
    trained = {}
    for update in ("tree", "flat"):
        assert train(*command, "--set", f"update={update}").code == 0
        trained[update] = weights(run, "phase1")
    rows = read_rows(run / "phase1/metrics.jsonl")
    assert all(row["grad_norm"] > 0 and row["shipment/easy/short"] < 0 for row in rows)
    torch.testing.assert_close(trained["tree"], trained["flat"], atol=1e-8, rtol=1e-4)


@pytest.mark.parametrize("last_replies", ["null", 3])
def test_an_interrupted_phase_ends_with_the_weights_of_an_unbroken_one(train, run, monkeypatch, last_replies):
    command = [*STEPS, "--set", "steps=200", "--save-steps", 2, "--set", "imitation=0.1"]
    command += ["--set", f"last_replies={last_replies}"]
    assert train(*command).code == 0
    unbroken = weights(run, "phase1")

    with interrupted_after(3, monkeypatch):
        assert train(*command, "--restart").code == 130
    assert "going on from step 2" in train(*command).out
    torch.testing.assert_close(weights(run, "phase1"), unbroken, atol=1e-6, rtol=0)


@pytest.mark.slow
def test_a_random_model_learns_from_the_menu_to_deliver(train, run):
    settings = [f"val={COURIER}", f"phase1.tasks={COURIER}", "critic=greedy", "states=8", "group_size=8"]
    settings += ["steps=1500", "phase1.learning_rate=2e-2", "trainer.scale_rewards=group", "val_tasks=12"]
    assert train(*STEPS, *(word for each in settings for word in ("--set", each))).code == 0
    results = (json.loads((run / each / "result.json").read_text()) for each in ("base", "phase1"))
    before, after = (each["val"]["courier 1 steps"]["score"] for each in results)
    assert before < 0.1 and after > 0.5


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("credit=episode", "must be reply"),
        ("critic=idle", "these do: "),
        (
            f"warmstart={{teacher: reference, steps: 9, learning_rate: 1, tasks: {COURIER}}}",
            "reference doesn't",
        ),
        ("critic=gredy", "did you mean 'greedy'"),
        ("sampler=vllm", "vLLM can't mask"),
        ("backend=unsloth", "Unsloth can't mask"),
    ],
)
def test_a_recipe_that_cannot_train_on_menus_is_refused(train, setting, cause):
    result = train(*STEPS, "--set", setting, "--dry-run")
    assert result.code == 2 and cause in result.err


def test_a_warm_start_in_steps_learns_each_decision_by_itself_from_a_policy_or_a_file(tmp_path):
    day = Problem(PACK_ROUTE, PackRouteTask.model_validate(pack_row()), "steps")
    played = evaluate([day], PACK_ROUTE.policies["nearest"]).transcript_rows()
    teachers = (
        PolicyTeacher(OneProblem(day), None),
        FileTeacher(write_rows(tmp_path / "played.jsonl", played), 0),
    )
    by_policy, by_file = ({json.dumps(each[index].messages) for index in range(40)} for each in teachers)
    assert by_policy == by_file and len(by_file) == 5
    assert {len(json.loads(chat)) for chat in by_file} == {3}


def test_the_warm_start_can_keep_to_the_first_replies(chat, tiny_dir, run):
    planned = stage_run("warmstart", tiny_dir, run, "warmstart.replies=2")
    tokens = example(chat, planned.plan.config, planned.material, 0)
    assert len(tokens.reply_starts) == 2 and tokens.written[-1]


def test_a_baseline_that_cannot_play_a_large_day_is_left_out():
    parcels = [{"id": f"P{number}", "stop": "ABCD"[number % 4], "volume_dl": 1} for number in range(501)]
    problems = [
        Problem(
            PACK_ROUTE, PackRouteTask.model_validate(pack_row(parcels=parcels, capacity_dl=300)), "coarse"
        )
    ]
    result = ValResult(problems, evaluate(problems, PACK_ROUTE.policies["idle"]), [{}])
    baselines = result.score(with_baselines=True).baselines
    assert {"ffd", "nearest"} <= baselines.keys() and "naive" not in baselines
