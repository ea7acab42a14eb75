"""A model's chat template, made to write exactly the text that the model is trained on.

Training only appends to an episode, while a server renders the whole chat anew for each reply. The two
agree where the template is append-only, and reads no clock and no switch. So the model's own template is
wrapped, where it has to be, in a few lines that make it so. An export gets the result.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from string import Template
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from dispatchlab.envs import Message
from dispatchlab.envs.thoughts import mark_open_thought, split_thought

_PLAIN = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '' }}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\n' }}{% endif %}"
)
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TODAY = date(2024, 7, 26)
"""What Llama's template writes where it has no clock."""
_OWN_BEGINS, _OWN_ENDS = "{# the model's own template begins #}", "{# the model's own template ends #}"

_SYSTEM_IN_FIRST_MESSAGE = """\
{%- if messages | length > 1 and messages[0].role == 'system' and messages[1].content is string %}
    {%- set first_text = messages[0].content + '\\n\\n' + messages[1].content %}
    {%- set messages = [{'role': 'user', 'content': first_text}] + messages[2:] %}
{%- endif %}
"""
# The own template writes up to the first reply. It also keeps any chat but one of text in turns.
_HOLD_BACK_REPLIES = """\
{%- set appended = namespace(first=0, plain=not tools, later=[]) %}
{%- for message in messages %}
    {%- if message.role == 'assistant' and not appended.first %}
        {%- set appended.first = loop.index0 %}
    {%- endif %}
    {%- set due = 'user' if (loop.index0 - appended.first) % 2 == 1 else 'assistant' %}
    {%- if message.content is not string or message.tool_calls or (appended.first and message.role != due) %}
        {%- set appended.plain = false %}
    {%- endif %}
{%- endfor %}
{%- set last_role = 'user' if add_generation_prompt else 'assistant' %}
{%- if appended.plain and appended.first and messages[-1].role == last_role %}
    {%- set appended.later = messages[appended.first:] %}
    {%- set messages = messages[:appended.first] %}
    {%- set add_generation_prompt = true %}
{%- endif %}
"""
_APPEND_REPLIES = Template("""\
{%- if add_generation_prompt %}{{ $prompt_end }}{% endif %}
{%- for message in appended.later %}
    {%- if message.role == 'user' %}
        {{- $before_user + message.content + $after_user }}
    {%- else %}
        {%- if $thought_end not in message.content %}{{ $empty_thought }}{% endif %}
        {{- $reply_lead + message.content }}
        {%- if loop.last %}{{ $closing }}{% endif %}
    {%- endif %}
{%- endfor %}""")

_SYSTEM = Message(role="system", content="SYSTEM-TEXT")
_TURNS = [
    Message(role="assistant" if number % 2 else "user", content=f"MESSAGE-{number}-TEXT")
    for number in range(5)
]
_QUESTION, _ANSWER, _NEXT_QUESTION, _NEXT_ANSWER, _LAST_QUESTION = (each["content"] for each in _TURNS)


@dataclass(frozen=True)
class ServedTemplate:
    text: str
    end_of_turn: int
    after_user: str
    """All that stands between a user's text and the model's reply."""
    reply_lead: str
    """The white space with which the model itself begins a reply."""
    empty_thought: str
    """With thinking on, what stands before an answer that had no thought."""
    can_think: bool
    changes_prompt: bool
    """The first prompt differs from the one that the model's own template writes."""

    @classmethod
    def of(
        cls, tokenizer: PreTrainedTokenizerBase, eos_ids: Sequence[int], thinking: bool
    ) -> "ServedTemplate":
        """Raises a `TemplateError` if the model's own can't write a chat of several turns."""
        own = _own_template(tokenizer)
        # A server passes these as it likes.
        fixed = {"enable_thinking": thinking, "date_string": f"{_TODAY:%d %b %Y}"}
        head = "".join(f"{{%- set {key} = {json.dumps(fixed[key])} %}}\n" for key in fixed if key in own)
        if not _keeps_system_first(tokenizer, head + own):
            head += _SYSTEM_IN_FIRST_MESSAGE
        write = partial(render, tokenizer, head + own)
        prompt = write(_TURNS[:1], True)
        before_answer, answer, closing = write(_TURNS[:2], False).partition(_ANSWER)
        before_user, question, after_user = (
            write(_TURNS[:3], True).partition(_ANSWER)[2].partition(_NEXT_QUESTION)
        )
        if not (answer and question and _QUESTION in prompt):
            raise TemplateError("it leaves out their text")

        gap = _gap_before_answer(prompt, before_answer)
        thought_end = closing_mark(gap)
        reply_lead = gap if gap.isspace() else ""
        empty_thought = gap if thinking and thought_end else ""
        prompt_end = "" if reply_lead or empty_thought else gap
        end_of_turn = _end_of_turn(tokenizer, closing, eos_ids)
        end = str(tokenizer.decode([end_of_turn]))
        pieces = {
            "prompt_end": prompt_end,
            "before_user": _starting_with(end, before_user),
            "after_user": after_user + prompt_end,
            "thought_end": thought_end,
            "empty_thought": empty_thought,
            "reply_lead": reply_lead,
            "closing": _starting_with(end, closing),
        }
        tail = _APPEND_REPLIES.substitute({key: _literal(each) for key, each in pieces.items()})
        text = _wrapped(head + _HOLD_BACK_REPLIES, own, tail)
        can_think, chat = "enable_thinking" in own or bool(thought_end), [_SYSTEM, *_TURNS]
        if not (thinking and can_think) and write(chat, True) == render(tokenizer, text, chat, True):
            text = _wrapped(head, own, "") if head else own
        changes_prompt = render(tokenizer, own, _TURNS[:1], True) != prompt + prompt_end
        return cls(
            text, end_of_turn, pieces["after_user"], reply_lead, empty_thought, can_think, changes_prompt
        )


def render(
    tokenizer: PreTrainedTokenizerBase, template: str, messages: Sequence[Message], generation_prompt: bool
) -> str:
    conversation: Any = list(messages)
    text = tokenizer.apply_chat_template(
        conversation, chat_template=template, add_generation_prompt=generation_prompt, tokenize=False
    )
    return str(text)


def closing_mark(text: str) -> str:
    """The mark that ends the last thought in `text`, if there is one."""
    parts = split_thought(text)
    return text[len(parts.thought) : len(text) - len(parts.text)]


def _own_template(tokenizer: PreTrainedTokenizerBase) -> str:
    """With its clock stopped. That of an export is taken out of its wrapping."""
    text = tokenizer.get_chat_template() if tokenizer.chat_template else _PLAIN
    text = text.rpartition(_OWN_BEGINS)[2].partition(_OWN_ENDS)[0]
    return _CLOCK.sub(lambda call: _literal(_TODAY.strftime(call[2])), text)


def _wrapped(head: str, own: str, tail: str) -> str:
    own = own.removesuffix("\n")  # as Jinja does at the end of a template
    return f"{head}{_OWN_BEGINS}{own}{_OWN_ENDS}{tail}"


def _keeps_system_first(tokenizer: PreTrainedTokenizerBase, template: str) -> bool:
    """Some templates refuse a system message, some drop it, and Mistral's moves it to the last turn."""
    try:
        text = render(tokenizer, template, [_SYSTEM, *_TURNS], True)
    except TemplateError:
        return False
    return _SYSTEM["content"] in text.partition(_ANSWER)[0]


def _gap_before_answer(prompt: str, before_answer: str) -> str:
    """What the generation prompt lacks before an answer can begin: a channel's header, or a thought's end."""
    gap = before_answer.removeprefix(prompt) if before_answer.startswith(prompt) else ""
    if opening := mark_open_thought(prompt + gap, ""):
        closing = "<channel|>" if opening == "<|channel>thought" else f"{opening[0]}/{opening[1:]}"
        return f"{gap}\n{closing}\n\n"
    return gap


def _end_of_turn(tokenizer: PreTrainedTokenizerBase, closing: str, eos_ids: Sequence[int]) -> int:
    special = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
    candidates = (*tokenizer.encode(closing, add_special_tokens=False), *eos_ids)
    return next(token for token in candidates if token in {*special, *eos_ids})


def _starting_with(end: str, text: str) -> str:
    """A reply is followed at once by the token that ended it, whatever the template puts there."""
    return text.lstrip() if text.lstrip().startswith(end) else end + text


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
