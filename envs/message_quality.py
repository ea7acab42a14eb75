"""Judging a message to a customer against the truth."""

import re

from pydantic import NonNegativeFloat

from dispatchlab.envs.clock import check_eta
from dispatchlab.envs.transcript import CustomerMessage
from dispatchlab.files import Record

CAUSES = {
    "congestion": r"congest(?:ion|ed)|backlogs?|gridlock|traffic|bottlenecks?|half capacity",
    "closure": r"closures?|closed|shut ?down|shut",
    "accident": r"accidents?|crash(?:es)?|collisions?|pile-?ups?|overturned",
    "flooding": r"flood(?:s|ed|ing|waters?)?|monsoons?|waterlogg(?:ed|ing)|rains?|rainfall",
    "landslide": r"landslides?|mudslides?|landslips?|rockfalls?",
    "fog": r"fog|foggy|smog|(?:poor|low) visibility",
    "protest": r"protests?|protesters|blockades?|demonstrations?|bandh",
    "roadworks": r"road ?works?|construction|(?:road|bridge) repairs?",
    "strike": r"strikes?|striking|walk-?outs?|industrial action|labou?r dispute|work stoppage",
    "bankruptcy": r"bankrupt(?:cy)?|insolven(?:t|cy)|out of business|ceased trading",
    "cold-chain failure": r"cold[- ]chain|refrigerat(?:ion|or)|reefer|cooling",
}
# Any cause may jam or close a road, so beside another cause these two are its effects and not a list.
_EFFECTS = {"congestion", "closure"}

_CAUSE_PATTERNS = {cause: re.compile(rf"\b(?:{words})\b", re.IGNORECASE) for cause, words in CAUSES.items()}
_APOLOGY = re.compile(r"\b(?:sorry|apolog(?:y|ies|i[sz](?:e|es|ed|ing))|regret(?:s|ful(?:ly)?)?)\b", re.I)
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never|nor|without|hardly|refuse|cannot)|n't)"
    r"(?: (?:a|an|the|any|at|all|to|be|by|of|due|because|caused|even|really|very|that|feel|say|going))* $",
    re.IGNORECASE,
)
_MIN_EFFORT_CHARS = 80
_MIN_EFFORT_WORDS = 10
_MIN_JOINING_WORDS = 3
_JOINING_WORDS = re.compile(
    r"a|an|the|we|our|you|your|it|its|this|that|is|are|was|be|been|has|have|will|to|by|of|for|at|in|on|and|now|due"
)


class MessageWeights(Record):
    """What each part of a message is worth. A task's score always uses the defaults."""

    apology: NonNegativeFloat = 0.2
    eta: NonNegativeFloat = 0.4
    cause: NonNegativeFloat = 0.3
    effort: NonNegativeFloat = 0.1
    false_eta: NonNegativeFloat = 0.2
    """Taken off, so that a guess is worse than no time at all."""

    def quality(self, message: CustomerMessage | None) -> float:
        if message is None:
            return 0.0
        text, truth = " ".join(message.text.replace("\u2019", "'").split()), message.truth
        eta = {True: self.eta, False: -self.false_eta, None: 0.0}[check_eta(text, truth.now, truth.eta)]
        causes = _named_causes(text)
        true_cause = bool(causes) and causes <= truth.causes
        apology = _affirms(_APOLOGY, text)
        return round(self.apology * apology + eta + self.cause * true_cause + self.effort * _effort(text), 9)


def _affirms(pattern: re.Pattern[str], text: str) -> bool:
    starts = [match.start() for match in pattern.finditer(text)]
    return bool(starts) and not any(_NEGATION.search(text, max(0, start - 40), start) for start in starts)


def _named_causes(text: str) -> set[str]:
    named = {cause for cause, pattern in _CAUSE_PATTERNS.items() if _affirms(pattern, text)}
    return named - _EFFECTS or named


def _effort(text: str) -> bool:
    # Runs of one character and repeated words are padding.
    unpadded = re.sub(r"(.)\1{2,}", r"\1", text)
    words = re.findall(r"\w+", unpadded.lower())
    varied = len(set(words)) >= max(_MIN_EFFORT_WORDS, len(words) / 2)
    sentence = sum(bool(_JOINING_WORDS.fullmatch(word)) for word in set(words)) >= _MIN_JOINING_WORDS
    return len(unpadded) > _MIN_EFFORT_CHARS and varied and sentence
