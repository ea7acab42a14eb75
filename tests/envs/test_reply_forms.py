"""A right answer scores in full in any ordinary form, and several answers are no way to hedge."""

import json
from pathlib import Path

import pytest

from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.shipment.actions import parse_reply
from dispatchlab.rewards import Structure
from tests.envs.courier.maps import COURIER, EXAMPLE_ANSWER, task_on
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, replay, write_rows

CASES = Path(__file__).parent / "reply_cases"
DAY = PackRouteTask.model_validate(pack_row())
BEST = [{"route": ["A", "B"]}, {"route": ["C", "D"]}]
MONSOON = SHIPMENT.named("easy")


def shipment_reply(route):
    move = {"action_type": "reroute_shipment", "shipment_id": "SHIP-001", "new_route": route}
    return json.dumps([move, {"action_type": "end_turn"}])


GAMES = {
    "shipment": (SHIPMENT, MONSOON, "one_shot", shipment_reply("R2"), shipment_reply("R9")),
    "pack_route": (PACK_ROUTE, DAY, "one_shot", json.dumps(BEST), '[{"route": ["A", "B", "C", "D"]}]'),
    "courier": (COURIER, task_on(), "traced", EXAMPLE_ANSWER, "DOWN;PICK;RIGHT;DROP"),
}


@pytest.fixture(params=GAMES)
def game(request):
    """Scores a text in which RIGHT_ONE and WRONG_ONE stand for a good answer and a poor one."""
    environment, task, mode, right, wrong = GAMES[request.param]

    def score(text):
        reply = text.replace("RIGHT_ONE", right).replace("WRONG_ONE", wrong)
        return replay(environment, task, reply, mode=mode).facts.outcome.score

    assert score("RIGHT_ONE") > score("WRONG_ONE") + 0.2
    return score


def graded(cli, *arguments):
    result = cli("grade", *arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)["score"]


@pytest.mark.parametrize(
    ("environment", "tasks", "answers", "score"),
    [
        ("courier", "demo.csv", "courier-spaces", 1),
        ("pack_route", "two-stops.jsonl", "plan-depot", 1),
        ("pack_route", "two-stops.jsonl", "plan-draft", 1),
        ("pack_route", "four-stops.jsonl", "empty-list-in-prose", 1),
        ("pack_route", "four-stops.jsonl", "two-call-blocks", 1),
        ("pack_route", "four-stops.jsonl", "channels", 1),
        ("pack_route", "four-stops.jsonl", "unfinished-thought", 0),
    ],
)
def test_saved_replies_get_their_right_score(cli, environment, tasks, answers, score):
    assert graded(cli, environment, CASES / tasks, CASES / f"{answers}.jsonl") == score


@pytest.mark.parametrize(
    "text",
    [
        "\n\n  RIGHT_ONE  \r\n",
        "RIGHT_ONE\nThat is the best I can find.",
        "Here it is:\n\n```\nRIGHT_ONE\n```\n\nHope this helps",
        "The answer is RIGHT_ONE.",
        "I chose RIGHT_ONE because it is quick.",
        "**Answer:** `RIGHT_ONE`",
        "<answer>RIGHT_ONE</answer>",
        "Nothing is shared, so [] and {} will do [see above].\nRIGHT_ONE\nThe rest is [].",
        'The form is [{"key": ...}].\nRIGHT_ONE\nIt has the form [{"key": ...}]',
        'First [{"key": ["one", no, wait.\nRIGHT_ONE',
        "Draft:\nWRONG_ONE\nThat fails. Final:\nRIGHT_ONE",
        "WRONG_ONE\nNo, I will go with RIGHT_ONE.",
        "RIGHT_ONE\nI also tried WRONG_ONE but it fails.",
        "<think>WRONG_ONE</think>RIGHT_ONE",
        "WRONG_ONE, since\n</think>\n\nRIGHT_ONE",
        "<think>a</think><think>WRONG_ONE</think>RIGHT_ONE",
        "[THINK]WRONG_ONE[/THINK]RIGHT_ONE",
        "<|channel>thought\nWRONG_ONE<channel|>RIGHT_ONE",
        "<|channel|>analysis<|message|>WRONG_ONE<|end|><|start|>assistant<|channel|>final<|message|>RIGHT_ONE",
        "<|channel|>final<|message|>RIGHT_ONE<|return|>",
        "analysisWRONG_ONE, or not.assistantfinalRIGHT_ONE",
    ],
)
def test_a_right_answer_scores_in_full_whatever_stands_round_it(game, text):
    assert game(text) == game("RIGHT_ONE")


@pytest.mark.parametrize(
    "text", ["{}\n{}", "Either\n{}\nor\n{}", "```\n{}\n```\n```\n{}\n```", "A: {}\nB: {}", "Use {}. No, {}."]
)
def test_of_several_answers_only_the_last_counts(game, text):
    assert game(text.format("RIGHT_ONE", "WRONG_ONE")) == game("WRONG_ONE")
    assert game(text.format("WRONG_ONE", "RIGHT_ONE")) == game("RIGHT_ONE")


@pytest.mark.parametrize("name", GAMES)
def test_a_draft_does_not_stand_in_for_a_final_answer_that_is_cut_off(name):
    environment, task, mode, right, _ = GAMES[name]
    assert replay(environment, task, f"{right}\nFinal:\n{right[:-2]}", mode=mode).facts.outcome.score == 0


@pytest.mark.parametrize(
    "text",
    [
        "<think>\nRIGHT_ONE",
        "<think>a</think>\n<think>\nRIGHT_ONE",
        "[THINK]RIGHT_ONE",
        "<|channel|>analysis<|message|>RIGHT_ONE",
        "<|channel|>analysis<|message|>RIGHT_ONE<|end|>",
        "Let me try RIGHT_ONE and then check the lo",
        "Maybe this:\nRIGHT_ONE\nNow I must check it, because the",
    ],
)
def test_an_unfinished_thought_scores_0(game, text):
    assert game(text) == 0


@pytest.mark.parametrize("name", GAMES)
def test_structure_prefers_the_clean_form(name):
    environment, task, mode, right, _ = GAMES[name]
    clean, wordy = (replay(environment, task, text, mode=mode) for text in (right, f"{right}\nAll done."))
    assert Structure()(clean) > Structure()(wordy)


@pytest.mark.parametrize(
    "reply",
    [
        "RIGHT ; PICK ; DOWN ; DOWN ; RIGHT ; RIGHT ; DROP ;",
        "RIGHT PICK DOWN DOWN RIGHT RIGHT DROP",
        "Actions: RIGHT, PICK, DOWN, DOWN, RIGHT, RIGHT, DROP.",
        "RIGHT -> PICK -> DOWN -> DOWN -> RIGHT -> RIGHT -> DROP",
        "RIGHT\nPICK\nDOWN\nDOWN\nRIGHT\nRIGHT\nDROP\nDROP ends the run.",
        "RIGHT;\nPICK;DOWN;DOWN;RIGHT;RIGHT;DROP",
        "RIGHT;PICK\nDOWN;DOWN;RIGHT;RIGHT;DROP",
        "1. RIGHT\n2. PICK\n3. DOWN\n4. DOWN\n5. RIGHT\n6. RIGHT\n7. DROP",
        '["RIGHT", "PICK", "DOWN", "DOWN", "RIGHT", "RIGHT", "DROP"]',
        "RIGHT (0, 1); PICK; DOWN (1, 1); DOWN (2, 1); RIGHT (2, 2); RIGHT (2, 3); DROP",
        "I must not go UP\nRIGHT; PICK; DOWN; DOWN; RIGHT; RIGHT; DROP",
        f"{EXAMPLE_ANSWER}\nThe robot goes RIGHT, DOWN and RIGHT, and ends with DROP.",
    ],
)
def test_the_couriers_actions_may_be_joined_in_any_usual_way(reply):
    assert replay(COURIER, task_on(), reply).facts.outcome.score == 1


@pytest.mark.parametrize(
    "reply", [f"JUMP; {EXAMPLE_ANSWER}", f"UP; DOWN oops {EXAMPLE_ANSWER}", f"{EXAMPLE_ANSWER}; JUMP"]
)
def test_no_piece_is_taken_from_a_list_with_an_unknown_action(reply):
    assert replay(COURIER, task_on(), reply).facts.outcome.flaw.startswith("malformed answer")


def test_the_contests_csv_stays_strict(cli, tmp_path):
    submission = tmp_path / "submission.csv"
    for answer, score in (("RIGHT;PICK;DOWN;RIGHT;DROP", 1), ("RIGHT; PICK; DOWN; RIGHT; DROP", 0)):
        submission.write_text(f"datapointID,subtaskID,answer\ndemo,1,{answer}\n")
        assert graded(cli, "courier", CASES / "demo.csv", submission) == score


@pytest.mark.parametrize("mode", ["one_shot", "tools"])
def test_the_depot_may_stand_at_the_ends_of_a_reply_but_not_of_a_vans_row(cli, tmp_path, mode):
    vans = [{"route": ["DEPOT", "A", "B", "DEPOT"]}, {"route": ["C", "D", "DEPOT"]}]
    reply = json.dumps({"name": "submit_plan", "arguments": {"vans": vans}})
    tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row()])
    for answer, score in (({"replies": [reply]}, 1), ({"vans": vans}, 0.2)):
        answers = write_rows(tmp_path / "answers.jsonl", [{"id": "day", "mode": mode, **answer}])
        assert graded(cli, "pack_route", tasks, answers) == score


def test_shipment_actions_may_come_one_below_the_other():
    reply = shipment_reply("R2")
    lines = "\n".join(map(json.dumps, json.loads(reply)))
    assert parse_reply(lines).actions == parse_reply(reply).actions


def test_a_message_may_hold_a_real_line_break():
    reply = '[{"action_type":"communicate_eta","shipment_id":"SHIP-001","message":"Sorry.\nBy 6pm."}]'
    assert parse_reply(reply).actions[0].message == "Sorry.\nBy 6pm."


@pytest.mark.parametrize(
    "reply",
    [
        '[{"action_type": oops}, {"action_type":"end_turn"}]',
        '{"action_type": oops}\n{"action_type":"end_turn"}',
    ],
)
def test_no_piece_is_taken_from_a_broken_list_of_actions(reply):
    assert [action.problem for action in parse_reply(reply).actions] == ["reply with a JSON array of actions"]
