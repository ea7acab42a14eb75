import pytest

from dispatchlab.lm.chat import ChatFormat
from tests.tiny import CHATML, tiny_tokenizer

DEFAULT_SYSTEM = (
    "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\nBe kind.<|im_end|>\n' }}{% endif %}"
    + CHATML
)
DROPS_THINKING = CHATML.replace("m.content", "(m.content if loop.last else m.content.split('</think>')[-1])")
REPLIES = ["<think>a</think>one", "<think>b</think>two", "three"]
MESSAGES = [
    {"role": role, "content": content}
    for turn, reply in enumerate(REPLIES)
    for role, content in (("user", f"turn {turn}"), ("assistant", reply))
]
IN_CHATML = "\n".join(f"<|im_start|>{each['role']}\n{each['content']}<|im_end|>" for each in MESSAGES)
IN_PLAIN = "\n".join(
    f"user:\nturn {turn}\nassistant:\n{reply}<|im_end|>" for turn, reply in enumerate(REPLIES)
)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (CHATML, IN_CHATML),
        (DROPS_THINKING, IN_CHATML),
        (DEFAULT_SYSTEM, f"<|im_start|>system\nBe kind.<|im_end|>\n{IN_CHATML}"),
        (None, IN_PLAIN),
    ],
    ids=["plain", "drops thinking", "default system message", "no template"],
)
def test_three_turns_come_out_right_under_any_template(template, expected):
    chat = ChatFormat(tiny_tokenizer(template))
    tokens = chat.episode(MESSAGES)
    assert chat.tokenizer.decode(tokens.ids) == expected
    written = [token for token, mine in zip(tokens.ids, tokens.written, strict=True) if mine]
    assert chat.tokenizer.decode(written) == "".join(f"{reply}<|im_end|>" for reply in REPLIES)


def test_the_templates_closing_token_ends_a_reply_even_if_it_is_not_declared():
    chat = ChatFormat(tiny_tokenizer(eos="<|endoftext|>"))
    assert (chat.end_of_turn, chat.stop_ids) == (2, {0, 2})


def test_a_reply_that_ended_on_another_eos_is_still_closed_before_the_next_message():
    chat = ChatFormat(tiny_tokenizer(), eos_ids=[0])
    after = [chat.tokenizer.decode(chat.before_reply([last], MESSAGES[:3])) for last in (2, 0)]
    expected = "\n<|im_start|>user\nturn 1<|im_end|>\n<|im_start|>assistant\n"
    assert after == [expected, f"<|im_end|>{expected}"]
