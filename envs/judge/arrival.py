"""Picks out the time that is promised for arrival, among old ETAs, deadlines and call-backs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from dispatchlab.envs.clock import DAY, ETA_TOLERANCE, HOUR
from dispatchlab.envs.judge.text import WORD, phrases, sentences
from dispatchlab.envs.judge.times import Time, find_times

_WIDEST_RANGE = 2 * ETA_TOLERANCE


class Claim(Enum):
    """How what a message says on one subject stands to the truth."""

    ABSENT = auto()
    TRUE = auto()
    FALSE = auto()
    HEDGED = auto()


class _Role(Enum):
    ARRIVAL = auto()
    RENEWED = auto()
    """An arrival that is said to be the new one."""
    SUPERSEDED = auto()
    RULED_OUT = auto()
    OTHER = auto()
    UNMARKED = auto()


_CLAUSE_BREAK = re.compile(
    r"[,()]| - |:(?! ?(?:by |at |around |about )?$)|\b(?:and|but|so|however|though|although|while|which"
    r"|because)\b"
)
# In "later than planned, at 6pm" the plan is the old one, and the time is the new.
_COMPARISON = re.compile(r"\b(?:earlier|sooner|later) than(?: \w+){1,4}(?=,? (?:at|by|around) $|, $)")
_ARRIVES = (
    r"arriv(?:e|es|ing)|deliver(?:s|ed|ing)?|reach(?:es"
    r"|ing)?(?! (?:out|us|me|our|your (?:bank|account|inbox)))"
    r"|(?:be|it|them) (?:there|here|with you|at your|in your|yours)|with you|to you"
    r"|get(?:s|ting)? (?:there|in|to)|(?:have|get|receive|see|expect) "
    r"(?:it|them|the (?:goods|truck|shipment)|your (?!refund|credit)\w+)|land(?:s|ing)?|report(?:s|ing)? at"
    r"|come|comes|coming|show up|turn up|getting it|bring"
    r"|(?:make|meet)(?: it| the| your)?(?= $| by| for| at)|hand(?:ed)? over|unload(?:ed|ing)?|can do"
    r"|drop(?:ped)? off|pull in"
)
_ARRIVAL_VERB = phrases(_ARRIVES)
_ARRIVAL_NOUN = phrases(
    r"etas?|edd|arrival|delivery|expect(?:ed|ing|s)?|due(?! to)|estimat(?:e|ed)|(?:re)?scheduled|looking at"
    r"|rebooked|slated|projected|target|aiming|on track|(?:delayed|postponed|held up)(?: \w+){0,3} until"
    r"|anticipated?|(?:new|revised|updated) (?:time|slot|window)|(?:moved|pushed|slipped|revised|changed)"
)
_OTHER_EVENT = phrases(
    r"call(?:s|ed|ing)?|phone|ring|contact|e-?mail|text|write|in touch|get back|follow(?:[ -]up)"
    r"|check (?:in|back|on|again)|(?:update|inform|notify|message) you(?! that)"
    r"|(?:next|another|further|an|with|more) (?:status )?updates?"
    r"|(?:will|shall) (?:update|confirm|review|share|send|know)|let (?:you|us) know|hear from|reply|respond"
    r"|reach (?:out|us|me|our)|helpline|hotline|(?<!your )(?:desk|office)|support|available|opens?"
    r"|reopen(?:s|ed)?|closes|closed|leav(?:e|es|ing)|left|depart(?:s|ed|ing|ure)?|sets? off|dispatched"
    r"|picked up|pick-?up|loaded|sail(?:s|ed)|refund(?:ed)?|credit(?:ed)?|invoice|voucher|pay|claim"
    r"|auctioned|lunch|as of|as at|since|sent|issued|posted|began|started|happened|occurred|hit|ends"
    r"|will end|clears?|cleared|lifts?|resumes?|last (?:seen|updated)|time now"
)
_FORMER = phrases(
    r"original(?:ly)?|previous(?:ly)?|initial(?:ly)?|formerly|old|earlier(?! than)|instead of|rather than"
    r"|first|(?:was|were|had been|had)(?: \w+)? (?:due(?! to [^ad])|expected|scheduled|supposed|meant"
    r"|planned|booked|set|promised|quoted|to)|(?:was|were)(?= $)|deadline|sla|cut-?off|miss(?:ed|es|ing)?"
    r"|(?:we|i) (?:had )?(?:said|told)|promised|agreed|quoted|(?<!is )(?<!are )planned|committed(?! to)"
    r"|booked|disregard|ignore|replac(?:es|ing)|supersedes|against"
    r"|(?:earlier|sooner|(?<!no )(?<!not )later) than|ahead of|from(?= $)|not(?= (?:at |by |the )?$)"
)
_RESTATED = phrases(r"now|new|revised|updated|latest|current(?:ly)?|will|shall|should|expect")
_NEW = phrases(r"now|new|revised|updated|rescheduled")
_NEGATIVE = phrases(
    r"not(?! later| to worry| worry| only)|never|unable|unlikely|impossible|no (?:chance|way|longer|hope)"
    r"|forget about|nothing (?:left|to|will)|doubt"
)
_LIMIT = re.compile(r"\b(?:until|till|before|later than) (?:about |around )?$")
_FORMER_AFTER = re.compile(
    r" \(?(?:deadline|cut-?off|sla|as (?:originally|first|previously)"
    r"|(?:\w+ )?(?:that )?(?:we|i|you) (?:had |were )?(?:promised|quoted|gave|told|agreed|booked|given)"
    r"|(?:\w+ )?(?:(?:is |can )?no longer|was (?:our|the|your|when)|changed to|has (?:moved|slipped)|is not"
    r"|can not|will not))\b"
)
_FORMER_SLOT = re.compile(r" (?:delivery|slot|window|eta|estimate|arrival|shipment|order) (?:is|has|will)\b")
_AS_AGREED = re.compile(
    r",? (?:as |like )(?:we )?(?:had )?(?:promised|planned|agreed|scheduled|booked|expected)"
)
_ALTERNATIVE = phrases(
    r"or|maybe|perhaps|possibly|else|otherwise|alternatively|if not|might|could(?: also)? be"
)
_CHANGED_TO = re.compile(r"\bto (?:about |around |approximately )?$")
_LONGEST_BARE_SENTENCE = 2
_LONGEST_JOINT = 3


@dataclass(frozen=True)
class Arrival:
    """What a message says about when the shipment comes."""

    promised: tuple[Time, ...]
    ruled_out: tuple[Time, ...]

    def check(self, now: int, eta: int) -> Claim:
        if any(time.impossible for time in self.promised):
            return Claim.FALSE
        timed = [time for time in self.promised if not time.day_only]
        days = {time.moments(now, eta)[0] for time in self.promised if time.day_only}
        if len(days) > 1 or any(time.width > _WIDEST_RANGE or not time.moments(now, eta) for time in timed):
            return Claim.HEDGED
        ruled_out = {(time.day, time.clock) for time in self.ruled_out if time.clock}
        if any((time.day, time.clock) in ruled_out for time in timed):
            return Claim.HEDGED
        if not timed:
            return _check_day(days.pop(), now, eta) if days else Claim.ABSENT
        if days:
            day = next(time.day for time in self.promised if time.day_only)
            timed = [replace(time, day=day) if time.clock and not time.day else time for time in timed]
        moments = _without_rounded_durations(timed, now, eta)
        if max(moments) - min(moments) > ETA_TOLERANCE:
            return Claim.HEDGED
        if days and all(moment - moment % DAY not in days for moment in moments):
            return Claim.HEDGED
        return Claim.TRUE if all(abs(moment - eta) <= ETA_TOLERANCE for moment in moments) else Claim.FALSE

    def denies(self, now: int, eta: int) -> bool:
        """Whether it rules out the true ETA, and promises nothing in its place."""
        if self.promised:
            return False
        return any(Arrival((time,), ()).check(now, eta) is Claim.TRUE for time in self.ruled_out)


def read_arrival(text: str) -> Arrival:
    times: dict[_Role, list[Time]] = {role: [] for role in _Role}
    for sentence in sentences(text):
        for time, role in _roles(sentence):
            # In "due at 4pm, it now arrives at 6pm" the one earlier promise is the old ETA.
            if role is _Role.RENEWED and not times[_Role.RENEWED] and len(times[_Role.ARRIVAL]) == 1:
                times[_Role.ARRIVAL] = [
                    each for each in times[_Role.ARRIVAL] if each.day_only and not time.day
                ]
            times[role].append(time)
    promised = times[_Role.ARRIVAL] + times[_Role.RENEWED]
    if all(time.day_only for time in promised):
        promised += [time for time in times[_Role.UNMARKED] if time.clock or time.from_now is not None]
    return Arrival(tuple(promised), tuple(times[_Role.RULED_OUT]))


def _check_day(midnight: int, now: int, eta: int) -> Claim:
    if midnight != eta - eta % DAY:
        return Claim.FALSE
    return Claim.TRUE if eta - now >= DAY else Claim.ABSENT


def _without_rounded_durations(times: list[Time], now: int, eta: int) -> list[int]:
    """Each time's moment. "In about 3 hours, at 6:40pm" is one promise, and the clock is its exact form."""
    nearest = [(time, min(time.moments(now, eta), key=lambda moment: abs(moment - eta))) for time in times]
    on_clock = [moment for time, moment in nearest if time.clock]
    return [
        moment for time, moment in nearest if time.clock or not on_clock or abs(moment - on_clock[0]) >= HOUR
    ]


def _roles(sentence: str) -> Iterator[tuple[Time, _Role]]:
    times = find_times(sentence)
    own_words = sum(len(WORD.findall(sentence[time.start : time.end])) for time in times)
    bare = bool(times) and len(WORD.findall(sentence)) - own_words <= _LONGEST_BARE_SENTENCE
    previous = None
    for index, time in enumerate(times):
        lead = sentence[times[index - 1].end if index else 0 : time.start]
        tail = sentence[time.end : times[index + 1].start if index + 1 < len(times) else None]
        role = _role(lead, tail, previous)
        if lead.startswith(("if ", "should it ")) and role is _Role.RULED_OUT:  # "if it isn't there by 6pm"
            role = _Role.UNMARKED
        if role is _Role.UNMARKED and bare:
            role = _Role.ARRIVAL
        if sentence[time.start : time.end] in ("never", "ever", "whenever") and not lead.endswith("or "):
            continue
        previous = role
        if (
            role is _Role.ARRIVAL
            and not time.day_only
            and _NEW.search(lead)
            and not _ALTERNATIVE.search(lead)
        ):
            role = _Role.RENEWED
        yield time, role


def _role(lead: str, tail: str, previous: _Role | None) -> _Role:
    """A time takes its role from the nearest clause before it that names one, and else from what follows."""
    if _FORMER_AFTER.match(tail) or (lead.endswith(("your ", "the ")) and _FORMER_SLOT.match(tail)):
        return _Role.SUPERSEDED
    clauses = _CLAUSE_BREAK.split(_COMPARISON.sub("", lead))
    if previous is _Role.SUPERSEDED and (_CHANGED_TO.search(lead) or _RESTATED.search(clauses[-1])):
        return _role_in(clauses[-1]) or _Role.ARRIVAL
    for clause in reversed(clauses):
        role = _role_in(clause)
        if role is _Role.RULED_OUT and _AS_AGREED.match(tail):
            return _Role.SUPERSEDED
        # "We missed the deadline, so 6pm it is": a word for the old time governs its own clause alone.
        if role and (role is not _Role.SUPERSEDED or clause is clauses[-1]):
            return role
    if previous is _Role.RULED_OUT and not _ALTERNATIVE.search(lead):
        return _Role.UNMARKED
    if previous in (None, _Role.UNMARKED) and _ALTERNATIVE.search(lead):
        return _Role.ARRIVAL
    if previous is _Role.ARRIVAL or (previous and len(WORD.findall(lead)) <= _LONGEST_JOINT):
        return previous
    following = _role_in(_CLAUSE_BREAK.split(tail.lstrip(" ,"), maxsplit=1)[0])
    return following if following in (_Role.ARRIVAL, _Role.OTHER) else _Role.UNMARKED


def _role_in(clause: str) -> _Role | None:
    verb, other, former = (_last(cue, clause) for cue in (_ARRIVAL_VERB, _OTHER_EVENT, _FORMER))
    noun = _last(_ARRIVAL_NOUN, clause)
    if former > max(other, -1) and former > _last(_RESTATED, clause):
        return _Role.SUPERSEDED
    # A noun doesn't outweigh the verb that governs it: "we will confirm the ETA by 5pm" is a call-back.
    if other > verb and not (noun > other and _stated(clause[noun:])):
        return _Role.OTHER
    cue = max(verb, noun)
    if cue < 0:
        return None
    negative = _last(_NEGATIVE, clause)
    if negative >= 0 and not _LIMIT.search(clause) and not _starts_anew(clause[negative:]):
        return _Role.RULED_OUT
    return _Role.ARRIVAL


def _last(cue: re.Pattern[str], clause: str) -> int:
    """Where the cue last stands, or -1."""
    return max((match.start() for match in cue.finditer(clause)), default=-1)


def _stated(from_noun: str) -> bool:
    """Whether these words state a time, as "ETA is" does and "confirm the ETA by" does not."""
    if from_noun.startswith(("eta", "delivery", "arrival")):
        return bool(re.search(r":|\b(?:is|now|of|will)\b|^eta $", from_noun))
    return True


def _starts_anew(from_negative: str) -> bool:
    """Whether the negative belongs to an earlier statement, as in "as it could not move the new ETA is"."""
    return bool(re.search(r"\b(?:new|revised|(?<!not )now)\b", from_negative))
