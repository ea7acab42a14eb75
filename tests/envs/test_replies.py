import pytest

from dispatchlab.envs.replies import find_json, partial_credit, wrong_shape_credit
from dispatchlab.envs.thoughts import mark_open_thought

BODY = '[{"a": 1}]'


@pytest.mark.parametrize(
    ("reply", "concise"),
    [
        (BODY, True),
        (f"```json\n{BODY}\n```", True),
        (f"loads [30, 70] fit\n{BODY}", True),
        (f'<think>maybe [{{"a": 2}}]\nor not</think>\n```\n{BODY}\n```', True),
        (f"one line\nand another\n{BODY}", False),
        (f"{'word ' * 50}{BODY}", False),
        (f"<think>{'hm ' * 1000}</think>{BODY}", False),
        (f"{BODY} I hope this helps!", False),
    ],
)
def test_json_is_found_and_rambling_is_noticed(reply, concise):
    payload = find_json(reply)
    assert (payload.value, payload.concise) == ([{"a": 1}], concise)


@pytest.mark.parametrize("reply", ["no JSON", '[\n{"a": 1},\n{"a', f"<think>{BODY}"])
def test_nothing_is_taken_from_a_broken_array_or_an_open_thought(reply):
    assert find_json(reply) is None


def test_nearer_misses_earn_more_credit():
    replies = ["", "Certainly! " * 30, "Certainly!", "end_turn", '[{"end_turn']
    credits = [partial_credit(reply, ["end_turn"]) for reply in replies]
    credits += [wrong_shape_credit(reply, ["end_turn"]) for reply in ("{} and so on", "{}", '{"end_turn":1}')]
    assert credits == sorted(set(credits))
    assert credits[-1] < 1


@pytest.mark.parametrize(
    ("prompt", "reply", "marked"),
    [
        ("assistant\n<think>\n", BODY, f"<think>{BODY}"),
        ("assistant\n<think>\n", f"so</think>{BODY}", f"so</think>{BODY}"),
        ("assistant\n<think>\n\n</think>\n\n", BODY, BODY),
        ("assistant\n", BODY, BODY),
    ],
)
def test_a_thought_that_the_prompt_opened_is_marked_unless_the_reply_closes_it(prompt, reply, marked):
    assert mark_open_thought(prompt, reply) == marked
