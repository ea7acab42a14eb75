"""The plain form of a message that every rule reads, and the grammar that the rules share."""

import re
import unicodedata

_SHORT_DAYS = {
    **{"mon": "monday", "tue": "tuesday", "tues": "tuesday", "wed": "wednesday", "weds": "wednesday"},
    **{"thu": "thursday", "thur": "thursday", "thurs": "thursday", "fri": "friday", "sat": "saturday"},
    **{"sun": "sunday", "tmrw": "tomorrow", "tmr": "tomorrow", "tomo": "tomorrow"},
}
# "sat" and "sun" are also plain words, so they need their capital or a time beside them.
_SHORT_DAY = re.compile(
    r"\b(?:(?i:mon|tues?|weds?|thu(?:rs?)?|fri|tmrw?|tomo)|Sat|Sun|SAT|SUN"
    r"|(?:sat|sun)(?= \d\d?(?::| ?[ap]m)))\b(?:\.(?= \d))?",
    re.ASCII,
)
_PLAIN_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2013": "-", "\u2014": " - ", "\u2192": "->", "\u2248": "~"}
    | dict.fromkeys('*_`"\u201c\u201d\u00ad\u200b\u200c\u200d\u2060\ufeff')
)
_LINE_BREAK = re.compile(r"(?<![:,.!?])\n(?![a-z])")
_MERIDIEM = re.compile(r"(?<![A-Za-z])([apAP])\.[mM]\b(?:\.(?! [A-Z]))?")
_ABBREVIATION = re.compile(r"\b(approx|appx|est|exp|rs|mr|mrs|ms|ref|pvt|ltd|e\.t\.a)\.|\b(no)\.(?= ?\d)")
_CONTRACTIONS = {
    **{"won't": "will not", "can't": "can not", "cannot": "can not", "n't": " not", "'ll": " will"},
    **{"'re": " are", "'ve": " have", "i'm": "i am", "it's": "it is", "that's": "that is"},
    **{"there's": "there is", "wont": "will not", "dont": "do not", "cant": "can not", "->": " changed to "},
}
_CONTRACTION = re.compile(
    r"\b(?:won'?t|can'?t|cannot|dont|i'm|(?:it|that|there)'s)\b|(?:n't|'ll|'re|'ve)\b|->"
)
_SENTENCE_END = re.compile(r"(?<![.!?;|])[.!?;|]++(?: |$)")
_NEGATION = re.compile(
    r"\b(?:no|not|never|nor|neither|without|hardly|refuse|nothing|none|free (?:of|from)|clear of)"
    r"(?: (?:a|an|the|any|at|all|to|be|been|was|is|by|of|due|because|caused|even|really|very|that|feel|say"
    r"|going|more|further|longer|affected|in|least|bit))* $"
)
WORD = re.compile(r"\w+(?:[:.'-]\w+)*")


def phrases(*alternatives: str) -> re.Pattern[str]:
    """A pattern for any of these, as whole words."""
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b", re.ASCII)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def plain(text: str) -> str:
    """In lower case and on one line, without markup, contractions or the full stops of abbreviations."""
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    text = "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
    text = _MERIDIEM.sub(r"\1m", _LINE_BREAK.sub(". ", text))
    text = _SHORT_DAY.sub(lambda match: _SHORT_DAYS[match[0].lower().rstrip(".")], text).lower()
    text = _ABBREVIATION.sub(lambda match: match[0].replace(".", ""), text)
    return " ".join(_CONTRACTION.sub(lambda match: _CONTRACTIONS[match[0]], text).split())


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence]


def before(match: re.Match[str], reach: int = 60) -> str:
    """The text just ahead of a match. Its reach is bounded, so that a long message takes linear time."""
    return match.string[max(0, match.start() - reach) : match.start()]


def negated(match: re.Match[str]) -> bool:
    return bool(_NEGATION.search(before(match)))
