"""What is trained is what the exported template serves, and that is the model's own format."""

from dataclasses import replace
from datetime import datetime

import pytest
from jinja2 import TemplateError

from dispatchlab.lm.chat import ChatFormat
from tests.lm.families import FAMILIES, TEMPLATES, real

RULES = {"role": "system", "content": "Keep to the rules."}
ANSWERS = ['[{"route": ["A"]}]', "Second answer.", '{"action_type":"end_turn"}']
THINKERS = [name for name, family in FAMILIES.items() if family.thinks]


def chat_of(replies):
    turns = [
        ({"role": "user", "content": f"Question {n}?"}, {"role": "assistant", "content": reply})
        for n, reply in enumerate(replies)
    ]
    return [RULES, *(message for turn in turns for message in turn)]


def served(chat, messages, **options):
    options = {"chat_template": chat.template, "add_generation_prompt": True, "tokenize": False} | options
    return chat.tokenizer.apply_chat_template(messages, **options)


def trained_text(chat, messages):
    tokens = chat.episode(messages)
    return chat.tokenizer.decode(
        [token for token, mine in zip(tokens.ids, tokens.written, strict=True) if mine]
    )


def assert_served_as_trained(chat, messages):
    """Before each reply, a server holds the very ids that the reply was trained after."""
    tokens = chat.episode(messages)
    for number, start in enumerate(tokens.reply_starts):
        text = served(chat, messages[: 2 + 2 * number])
        assert tokens.ids[:start] == chat.tokenizer.encode(text, add_special_tokens=False), text
        assert text.count(RULES["content"]) == 1
    whole = chat.tokenizer.encode(
        served(chat, messages, add_generation_prompt=False), add_special_tokens=False
    )
    assert whole[: len(tokens.ids)] == tokens.ids


@pytest.mark.parametrize("name", FAMILIES)
def test_each_reply_is_trained_after_the_tokens_that_a_server_puts_before_it(name):
    chat = ChatFormat(FAMILIES[name].tokenizer())
    assert_served_as_trained(chat, chat_of(ANSWERS))
    assert [chat.text(chat.reply(each)) for each in ANSWERS] == ANSWERS


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen2.5", "Question 0?<|im_end|>\n<|im_start|>assistant\nYes.<|im_end|>"),
        ("Qwen3", "<|im_start|>assistant\n<think>\n\n</think>\n\nYes.<|im_end|>"),
        ("Qwen3.5", "<|im_start|>assistant\n<think>\n\n</think>\n\nYes.<|im_end|>"),
        ("R1-distill", "<｜Assistant｜><think>\n\n</think>\n\nYes.<｜end▁of▁sentence｜>"),  # noqa: RUF001
        ("gpt-oss", "Question 0?<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>"),
        (
            "Gemma 2",
            "user\nKeep to the rules.\n\nQuestion 0?<end_of_turn>\n<start_of_turn>model\nYes.<end_of_turn>",
        ),
        ("Mistral", "<s>[INST] Keep to the rules.\n\nQuestion 0?[/INST] Yes.</s>"),
        ("Phi-3.5", "Question 0?<|end|>\n<|assistant|>\nYes.<|end|>"),
    ],
)
def test_a_first_reply_stands_as_its_family_writes_it(name, expected):
    chat = ChatFormat(FAMILIES[name].tokenizer())
    assert chat.tokenizer.decode(chat.episode(chat_of(["Yes."])).ids).endswith(expected)


@pytest.mark.parametrize("name", ["Qwen2.5", "Qwen3-VL", "Gemma 3", "Phi-3.5"])
def test_a_template_that_needs_no_change_gets_none(name):
    assert ChatFormat(FAMILIES[name].tokenizer()).template == FAMILIES[name].template


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize(
    "name",
    sorted(
        each.name.removesuffix(".jinja")
        for each in TEMPLATES.iterdir()
        if each.name.endswith(".jinja") and "_training" not in each.name
    ),
)
def test_every_template_that_trl_keeps_is_served_as_trained_or_refused(name, thinking):
    tokenizer = replace(FAMILIES["Llama 3.2"], template=real(name)).tokenizer()
    if name in ("idefics3", "llava_next", "smolvlm"):  # they read only lists of parts
        with pytest.raises(TemplateError):
            ChatFormat(tokenizer, thinking=thinking)
        return
    chat, messages = ChatFormat(tokenizer, thinking=thinking), chat_of(ANSWERS)
    # As text, since this vocabulary lacks the template's marks.
    assert tokenizer.decode(chat.episode(messages).ids).startswith(served(chat, messages[:-1]))


@pytest.mark.parametrize("name", THINKERS)
def test_with_thinking_on_a_thought_is_trained_and_an_empty_one_is_not(name):
    chat = ChatFormat(FAMILIES[name].tokenizer(), thinking=True)
    prompt, end = served(chat, chat_of(ANSWERS)[:2]), chat.tokenizer.decode([chat.end_of_turn])
    assert "</think>" not in prompt and "<|channel|>final" not in prompt
    thought = "Hm.\n</think>\n\n" if prompt.endswith("<think>\n") else "<think>\nHm.\n</think>\n\n"
    if name == "gpt-oss":
        thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>"
    thoughtful = chat_of([thought + each for each in ANSWERS])
    assert_served_as_trained(chat, thoughtful)
    assert trained_text(chat, thoughtful) == "".join(thought + each + end for each in ANSWERS)

    assert trained_text(chat, chat_of(ANSWERS)) == "".join(each + end for each in ANSWERS)
    assert chat.episode(chat_of(ANSWERS)) == ChatFormat(chat.tokenizer).episode(chat_of(ANSWERS))


def test_a_teachers_thought_is_not_opened_twice():
    chat = ChatFormat(FAMILIES["Qwen3.5"].tokenizer(), thinking=True)
    text = chat.tokenizer.decode(chat.episode(chat_of(["<think>\nHm.\n</think>\n\nYes."])).ids)
    assert text.endswith("assistant\n<think>\nHm.\n</think>\n\nYes.<|im_end|>")


def test_a_server_cannot_switch_an_exports_thinking_but_more_training_can():
    messages, tokenizer = chat_of(ANSWERS)[:4], FAMILIES["Qwen3"].tokenizer()
    off, on = (ChatFormat(tokenizer, thinking=each) for each in (False, True))
    assert served(off, messages, enable_thinking=True) == served(off, messages) != served(on, messages)
    tokenizer.chat_template = off.template
    assert served(ChatFormat(tokenizer, thinking=True), messages) == served(on, messages)


def test_a_chat_with_tools_is_left_to_the_models_own_template():
    chat = ChatFormat(FAMILIES["Qwen3"].tokenizer())
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "get_fleet", "arguments": {}}]}
    messages = [*chat_of(ANSWERS)[:2], call, {"role": "tool", "content": "Two vans."}]
    own = served(chat, messages, chat_template=real("qwen3"), enable_thinking=False)
    assert served(chat, messages) == own and "get_fleet" in own


@pytest.mark.parametrize("name", ["Llama 3.2", "gpt-oss"])
def test_no_prompt_holds_todays_date(name):
    chat, messages, year = (
        ChatFormat(FAMILIES[name].tokenizer()),
        chat_of(ANSWERS)[:2],
        str(datetime.now().year),
    )
    assert year in served(chat, messages, chat_template=FAMILIES[name].template)
    assert year not in served(chat, messages)
    assert year not in served(chat, messages, date_string=year)  # as llama-server passes it
