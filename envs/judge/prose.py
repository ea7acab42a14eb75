"""Tells sentences from word lists, keyword stuffing and padding."""

import re
from collections import Counter
from itertools import groupby

from dispatchlab.envs.judge.conduct import APOLOGY
from dispatchlab.envs.judge.text import WORD, phrases, word_set

_JOINING_WORDS = word_set(
    """a an the we our us i my me you your it its they them their this that these which there is are am
    was were be been has have had will shall should would can could may do did not no to by of for at
    in on with from into about around near after before until between within via as and but or so if
    because due now please than when"""
)
# A terse note joins its facts with these instead: "Floods delayed order. New ETA 6pm."
_NOTE_WORDS = word_set(
    """eta new revised updated delay delayed delays late reason cause status held stuck expected expect
    arriving arrives arrive reaching delivery"""
)
_UNGRAMMATICAL = phrases(r"(?:the|an|our|your) (?:the|an?|of|to|by|and|is|for|at|we|will|with)(?!-)")
_TOPIC = phrases(
    r"delay\w*|late|held|hold\w*|stuck|slow\w*|behind|inconvenien\w+|trouble|wait\w*|disrupt\w+|etas?"
    r"|arriv\w+|deliver\w*|reach\w*|expect\w*|due|because|caused?|ship\w*|order|cargo|goods|consignment"
    r"|freight|load|parcel|package|truck|lorry|vehicle|driver|route|road|there|be|we|us|our|i|you|your"
)
_FRAGMENT_BREAK = re.compile(r"[.,;:!?|/()](?: |$)| - ")
_REPEATED_LETTER = re.compile(r"(.)\1{2,}")
_LONGEST_RUN = 7
_LONGEST_JOINING_RUN = 10
_LONGEST_FRAGMENTARY_NOTE = 8
_MOST_LONE_WORDS = 4
_MOST_APOLOGIES = 4
_MOST_REPEATS = 2
_FULL_CHARS = 80
_FULL_WORDS = 10
_FULL_JOINING_WORDS = 3
_NOTE_WORDS_NEEDED = 7


def is_nonsense(text: str) -> bool:
    """Words that make no sentence, or that are said over and over."""
    fragments = [words for part in _FRAGMENT_BREAK.split(text) if (words := WORD.findall(part))]
    words = [word for fragment in fragments for word in fragment]
    if len(_UNGRAMMATICAL.findall(text)) > 1 or any(map(_runs_on, fragments)):
        return True
    lone_words = sum(len(fragment) == 1 for fragment in fragments)
    if lone_words > _MOST_LONE_WORDS and lone_words > len(words) / 2:
        return True
    return _is_stuffed(text, words)


def is_bare(text: str) -> bool:
    """Whether next to nothing joins its words, as in "sorry flooding 6pm"."""
    words = set(WORD.findall(text))
    return len(words & _JOINING_WORDS) + len(words & _NOTE_WORDS) < 2


def is_off_topic(text: str) -> bool:
    """Whether it runs to a sentence without a word about the shipment, its sender or its customer."""
    return not _TOPIC.search(text) and len(WORD.findall(text)) > _LONGEST_FRAGMENTARY_NOTE


def is_note(text: str) -> bool:
    """Long enough to be a short message, and not just its keywords."""
    return len(set(WORD.findall(text))) >= _NOTE_WORDS_NEEDED


def is_written_out(text: str) -> bool:
    """A full sentence or two. Runs of one character and repeated words are padding."""
    unpadded = _REPEATED_LETTER.sub(r"\1", text)
    words = set(WORD.findall(unpadded))
    joined = len(words & _JOINING_WORDS) >= _FULL_JOINING_WORDS
    return len(unpadded) > _FULL_CHARS and len(words) >= _FULL_WORDS and joined


def _runs_on(fragment: list[str]) -> bool:
    """Whether too many words in a row have no joining word among them, or nothing else."""
    for joining, run in groupby(fragment, key=_JOINING_WORDS.__contains__):
        if len(list(run)) > (_LONGEST_JOINING_RUN if joining else _LONGEST_RUN):
            return True
    return False


def _is_stuffed(text: str, words: list[str]) -> bool:
    apologies = len(APOLOGY.findall(text))
    if apologies > _MOST_APOLOGIES or (apologies > 2 and apologies > len(words) / 6):
        return True
    counts = Counter(word for word in words if word not in _JOINING_WORDS)
    repeated = sum(count for count in counts.values() if count > _MOST_REPEATS)
    return repeated > counts.total() / 2
