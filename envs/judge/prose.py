"""Tells sentences from word lists, keyword stuffing and padding."""

import re
from collections import Counter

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
_FRAGMENT_BREAK = re.compile(r"[.,;:!?|/()]+(?: |$)| - ")
_REPEATED_LETTER = re.compile(r"(.)\1{2,}")
_LONGEST_RUN = 7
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
    if len(_UNGRAMMATICAL.findall(text)) > 1 or _longest_run(fragments) > _LONGEST_RUN:
        return True
    lone_words = sum(len(fragment) == 1 for fragment in fragments)
    if lone_words > _MOST_LONE_WORDS and lone_words > len(words) / 2:
        return True
    return _is_stuffed(text, words)


def is_bare(text: str) -> bool:
    """Whether next to nothing joins its words, as in "sorry flooding 6pm"."""
    words = set(WORD.findall(text))
    return len(words & _JOINING_WORDS) + len(words & _NOTE_WORDS) < 2


def is_note(text: str) -> bool:
    """Long enough to be a short message, and not just its keywords."""
    return len(set(WORD.findall(text))) >= _NOTE_WORDS_NEEDED


def is_written_out(text: str) -> bool:
    """A full sentence or two. Runs of one character and repeated words are padding."""
    unpadded = _REPEATED_LETTER.sub(r"\1", text)
    words = set(WORD.findall(unpadded))
    joined = len(words & _JOINING_WORDS) >= _FULL_JOINING_WORDS
    return len(unpadded) > _FULL_CHARS and len(words) >= _FULL_WORDS and joined


def _longest_run(fragments: list[list[str]]) -> int:
    """The most words in a row with no joining word or punctuation among them."""
    longest = 0
    for fragment in fragments:
        run = 0
        for word in fragment:
            run = 0 if word in _JOINING_WORDS else run + 1
            longest = max(longest, run)
    return longest


def _is_stuffed(text: str, words: list[str]) -> bool:
    apologies = len(APOLOGY.findall(text))
    if apologies > _MOST_APOLOGIES or (apologies > 2 and apologies > len(words) / 6):
        return True
    counts = Counter(word for word in words if word not in _JOINING_WORDS)
    repeated = sum(count for count in counts.values() if count > _MOST_REPEATS)
    return repeated > counts.total() / 2
