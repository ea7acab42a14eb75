"""Finding the JSON in a model's reply."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dispatchlab.envs.thoughts import breaks_off, sentence_goes_on, split_thought
from dispatchlab.envs.tool_calls import find_calls

MAX_REPLY_CHARS = 100_000
MAX_SCRATCH_CHARS = 200
MAX_THINK_CHARS = 2_000
_MOST_BROKEN_VALUES = 50
"""Each costs a pass over the reply, so their number is bounded to keep reading linear."""
_NEARBY_CHARS = 40

# Narrower than any bracket, so that a scratch line may hold `[12, 30]`.
_JSON_START = re.compile(r'\[\s*[{\]]|\{\s*["}]')
_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
_BETWEEN_OBJECTS = re.compile(r"(?:[\s,;]|```(?:json)?)*+")
_WORD_BEFORE = re.compile(r"\w,? [`*]*\Z")
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?(?P<keyed>\s*+:\s*+\[)?|(?P<array>\[(?=\s*+\{))|[\[\]{}]')
_DECODER = json.JSONDecoder(strict=False)  # a message may hold a real line break


@dataclass(frozen=True)
class Payload:
    value: Any
    concise: bool
    """Nothing stood round it but a fence, and one short scratch line or `<think>` block before."""


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    value: Any
    """`None` if the JSON is broken."""


def find_json(reply: str, is_answer: Callable[[Any], bool] = bool) -> Payload | None:
    """The last answer after any thinking, or `None` if that one is broken or the thought never ends.

    `is_answer` tells an answer from other JSON. It must go by form alone, never by merit, or writing
    several answers would pay. Where nothing passes it, the first JSON is given, for the caller to refuse.
    Tool calls in a model's own syntax come as an array of `{"name": ..., "arguments": ...}`.
    """
    if len(reply) > MAX_REPLY_CHARS:
        return None
    parts = split_thought(reply)
    if parts.unfinished:
        return None
    text = parts.text
    if (calls := find_calls(text)) and is_answer(calls.values):
        return Payload(calls.values, is_brief(parts.thought, calls.before) and not calls.after)
    spans = _join_objects(text, _spans(text), is_answer)
    answers = _answers(text, spans, is_answer)
    final = answers[-1] if answers else next(iter(spans), None)
    if final is None or final.value is None:
        return None
    before, after = (_FENCE.sub("", part) for part in (text[: final.start], text[final.end :]))
    if answers and not parts.thought and breaks_off(before, after):
        return None
    return Payload(final.value, is_brief(parts.thought, before) and not after.strip() and len(answers) <= 1)


def is_brief(thought: str, scratch: str) -> bool:
    scratch = scratch.strip()
    return len(thought) <= MAX_THINK_CHARS and len(scratch) <= MAX_SCRATCH_CHARS and "\n" not in scratch


def _spans(text: str) -> list[_Span]:
    """The outermost arrays and objects, in order."""
    spans: list[_Span] = []
    position = broken = 0
    while opening := _JSON_START.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            broken += 1
            if broken > _MOST_BROKEN_VALUES:
                return []
            value, position = None, _end_of_broken(text, opening.start())
        spans.append(_Span(opening.start(), position, value))
    return spans


def _end_of_broken(text: str, start: int) -> int:
    """Where its brackets close, or a new array of objects begins. No piece of it may pass for an answer."""
    depth = 1
    for token in _TOKEN.finditer(text, start + 1):
        if token["array"]:
            return token.start()
        if token["keyed"] or token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)


def _join_objects(text: str, spans: list[_Span], is_answer: Callable[[Any], bool]) -> list[_Span]:
    """Objects with no words between them are one array that lacks its brackets."""
    runs: list[list[_Span]] = []
    for span in spans:
        last = runs[-1][-1] if runs else None
        both_objects = last is not None and text[last.start] == text[span.start] == "{"
        if last and both_objects and _BETWEEN_OBJECTS.fullmatch(text, last.end, span.start):
            runs[-1].append(span)
        else:
            runs.append([span])
    joined = []
    for run in runs:
        values = [span.value for span in run]
        if len(run) > 1 and is_answer(values):
            joined.append(_Span(run[0].start, run[-1].end, None if None in values else values))
        else:
            joined += run
    return joined


def _answers(text: str, spans: list[_Span], is_answer: Callable[[Any], bool]) -> list[_Span]:
    """A broken value after an answer counts as one, so that a draft never stands in for a spoilt answer."""
    answers: list[_Span] = []
    for span in spans:
        if span.value is not None:
            if is_answer(span.value):
                answers.append(span)
        elif answers and "..." not in text[span.start : span.end]:
            answers.append(span)
    return [span for span in answers if not _is_quoted(text, span)] or answers


def _is_quoted(text: str, span: _Span) -> bool:
    """Whether a sentence only speaks of it, as in "I tried [...] first" or "Next I will send {...}"."""
    if not _WORD_BEFORE.search(text[max(0, span.start - _NEARBY_CHARS) : span.start]):
        return False
    return text[span.start] == "{" or sentence_goes_on(text[span.end : span.end + _NEARBY_CHARS])


def partial_credit(reply: str, keywords: Sequence[str]) -> float:
    """Up to 0.5 for a reply with no JSON. It varies finely, so that an untrained model rarely ties."""
    if not reply.strip():
        return 0.0
    began = _JSON_START.search(reply) is not None
    vocabulary = sum(keyword in reply for keyword in keywords) / len(keywords)
    brevity = MAX_SCRATCH_CHARS / (MAX_SCRATCH_CHARS + len(reply))
    return 0.15 * began + 0.25 * vocabulary + 0.1 * brevity


def wrong_shape_credit(reply: str, keywords: Sequence[str]) -> float:
    """For JSON that parses but isn't what was asked for: above any reply without JSON, and well below 1."""
    return 0.5 + partial_credit(reply, keywords) / 2


def to_json(value: Any) -> str:
    """JSON in as few tokens as it can be written."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
