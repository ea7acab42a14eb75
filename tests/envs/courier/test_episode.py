import pytest

from dispatchlab.envs import ActionResult, Problem, play
from dispatchlab.envs.courier import Action
from dispatchlab.rewards import ALL_REWARDS
from tests.envs.courier.maps import COURIER, EXAMPLE_ANSWER, task_on
from tests.helpers import replay

TRACED = "RIGHT 0,1;PICK;DOWN 1,1;DOWN 2,1;RIGHT 2,2;RIGHT 2,3;DROP"


def rewards(reply, task=None):
    return ALL_REWARDS(replay(COURIER, task or task_on(), reply))


@pytest.mark.parametrize(
    "reply",
    [
        EXAMPLE_ANSWER,
        TRACED,
        f"r0-2 DOWN 1,0 wall c0-1 {TRACED}",
        f"```{TRACED}```",
        f"```\n{TRACED}\n```",
        f"<think>UP?</think>\nDown first.\n{TRACED}\n",
    ],
)
def test_a_reply_may_note_cells_and_think_first(reply):
    assert rewards(reply) == {"structure": 1, "routing": 1, "plan_grade": 1}


def test_routing_rises_with_each_step_of_progress_while_the_grade_stays_0():
    actions = EXAMPLE_ANSWER.split(";")
    earned = [rewards(";".join(actions[:length])) for length in range(len(actions))]
    routing = [each["routing"] for each in earned]
    assert routing == sorted(set(routing))
    assert {each["plan_grade"] for each in earned} == {0}


def test_a_malformed_answer_ranks_below_the_worst_legal_one():
    worst, malformed = rewards("UP;" * 100), rewards(f"{EXAMPLE_ANSWER};x")
    assert malformed["structure"] < min(worst["structure"], rewards("")["structure"])
    assert malformed["routing"] <= worst["routing"]


def test_where_nothing_beats_idle_matching_it_scores_1():
    hopeless = task_on(max_steps=1, energy=0)
    assert rewards("", hopeless)["plan_grade"] == 1


def test_the_teacher_takes_a_files_actions_and_the_reference_and_prompt_ignore_them():
    detour = f"WAIT;{EXAMPLE_ANSWER}"
    task = task_on(target_actions=detour, oracle_score=777.7)
    (taught,) = play([Problem(COURIER, task, "contest")], COURIER.teacher(task))
    assert taught.replies == [detour]
    assert taught.facts.outcome.score < 1
    assert play([Problem(COURIER, task, "traced")], COURIER.policies["reference"]) == play(
        [Problem(COURIER, task_on(), "traced")], COURIER.policies["reference"]
    )


def test_the_teachers_notes_name_the_goal_and_each_wall_in_the_way():
    task = task_on("../#./..", parcels=((2, 0, 2, 1, 100, 12),))
    (taught,) = play([Problem(COURIER, task, "traced")], COURIER.teacher(task))
    assert taught.replies[0].split(";") == [
        "r0-2 DOWN 1,0 wall c0-0 RIGHT 0,1",
        "r0-2 DOWN 1,1",
        "r1-2 DOWN 2,1",
        "r2-2 c1-0 LEFT 2,0",
        "r2-2 c0-0 PICK",
        "r2-2 c0-1 RIGHT 2,1",
        "r2-2 c1-1 DROP",
    ]
    assert taught.facts.outcome.score == 1


def test_a_transcript_lists_each_action_with_what_came_of_it():
    (actions,) = replay(COURIER, task_on(), f"UP;{EXAMPLE_ANSWER};WAIT").actions
    assert actions == (
        ActionResult(Action.UP, error="invalid"),
        *(ActionResult(Action(name)) for name in EXAMPLE_ANSWER.split(";")),
        ActionResult(Action.WAIT, error="not run: the episode had ended"),
    )
    ((unread,),) = replay(COURIER, task_on(), "JUMP").actions
    assert unread.action is None and "'JUMP'" in unread.error


def test_an_action_that_chance_may_spoil_is_listed_with_its_odds():
    icy = task_on(".S../..../....", p_slide=0.25)
    assert replay(COURIER, icy, "RIGHT;PICK").actions[0][1] == ActionResult(
        Action.PICK, "invalid with odds 0.25"
    )
