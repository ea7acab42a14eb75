"""Finding the JSON in a model's reply."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MAX_REPLY_CHARS = 100_000
MAX_SCRATCH_CHARS = 200
MAX_THINK_CHARS = 2_000

# Narrower than any bracket, so that a scratch line may hold `[12, 30]`.
_JSON_START = re.compile(r'\[\s*[{\]]|\{\s*["}]')
_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)


@dataclass(frozen=True)
class Payload:
    value: Any
    concise: bool
    """Nothing stood round it but a fence, and one short scratch line or `<think>` block before."""


def find_json(reply: str) -> Payload | None:
    """The first array or object after any thinking, or `None` if that one is broken."""
    if len(reply) > MAX_REPLY_CHARS:
        return None
    thought, closed, text = reply.partition("</think>")
    if not closed:
        thought, text = "", reply
    start = _JSON_START.search(text)
    if start is None or "<think>" in text[: start.start()]:
        return None
    try:
        value, end = json.JSONDecoder().raw_decode(text, start.start())
    except (ValueError, RecursionError):
        return None
    scratch, trailer = (_FENCE.sub("", part).strip() for part in (text[: start.start()], text[end:]))
    brief = len(thought) <= MAX_THINK_CHARS and len(scratch) <= MAX_SCRATCH_CHARS and "\n" not in scratch
    return Payload(value, concise=brief and not trailer)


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
