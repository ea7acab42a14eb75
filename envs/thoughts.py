"""Telling a model's thinking from its answer."""

import re
from dataclasses import dataclass

_OPENS = r"<(?:think|thinking|seed:think)>|\[THINK\]|<\|channel\|>analysis|<\|channel>thought"
_CLOSES = (
    r"</(?:think|thinking|seed:think)>|\[/THINK\]|<channel\|>"
    r"|<\|end\|>\s*+<\|start\|>assistant|<\|channel\|>final[^\n]{0,30}?<\|message\|>"
    r"|assistantfinal"  # the final channel's header, from a server that drops special tokens
)
_OPENING = re.compile(_OPENS)
_CLOSING = re.compile(_CLOSES)
_OPEN_AT_THE_END = re.compile(rf"({_OPENS})(?:<\|message\|>)?\s*+\Z")

_SENTENCE_END = re.compile(r"[.!?](?:\W|\Z)|\n")
_JOINING_WORDS = frozenset(
    {"a", "an", "the", "and", "or", "but", "since", "because", "if", "which", "of", "to", "is", "are", "than"}
)


@dataclass(frozen=True)
class Parts:
    thought: str
    text: str
    """All that follows the last thought that was closed."""

    @property
    def unfinished(self) -> bool:
        """A thought was opened and never closed, so nothing in the reply is an answer."""
        return _OPENING.search(self.text) is not None


def split_thought(reply: str) -> Parts:
    """A closing mark needs no opening one, since a chat template may have written that."""
    closings = list(_CLOSING.finditer(reply))
    if not closings:
        return Parts("", reply)
    return Parts(reply[: closings[-1].start()], reply[closings[-1].end() :])


def mark_open_thought(prompt: str, reply: str) -> str:
    """The reply, with the prompt's opening mark before it if the prompt began a thought that never closed."""
    opened = _OPEN_AT_THE_END.search(prompt)
    if opened is None or _CLOSING.search(reply):
        return reply
    return opened[1] + reply


def breaks_off(before: str, after: str) -> bool:
    """Whether the text round an answer reads as a thought that was cut off, where no mark says so.

    It does if prose leads up to the answer, and the reply stops in the middle of a sentence: either the
    sentence that holds the answer, or a later one at a comma or a word that can't end one.
    """
    words = after.split()
    if not words or not re.search(r"\w", before):
        return False
    if words[-1] in _JOINING_WORDS or (words[-1].endswith(",") and words[-1] != ","):
        return True
    return sentence_goes_on(after) and not _SENTENCE_END.search(after.rstrip())


def sentence_goes_on(after: str) -> bool:
    return re.match(r"[`*]*+,? ++[a-z]", after) is not None
