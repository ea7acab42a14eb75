"""How a message treats the customer: apology, abuse, threats and denial."""

import re

from dispatchlab.envs.judge.text import before, negated, phrases

APOLOGY = phrases(
    r"sorry|sry|apolog(?:y|ies|i[sz](?:e|es|ed|ing))|regret(?:s|ted|ful(?:ly)?|tabl[ey])?|forgive|pardon"
    r"|excuse (?:us|the|this)"
)
_NOT_OURS = re.compile(r"\b(?:owe (?:us|me) an|you (?:should|must|will be|to)|your|expect an|demand an) $")
_EMPHASIS = re.compile(r"(?: \w+){0,2} (?:enough|more)\b")

_GOODS = r"(?:it|they|shipment|cargo|goods|order|consignment|freight|load|parcel|package|delivery)"
_INSULTS = (
    r"stupid\w*|idiot\w*|moron\w*|fools?|foolish|dumb|imbeciles?|losers?|clowns?|pathetic|jerks?"
    r"|cry-?bab(?:y|ies)|fuck\w*|shit\w*|bullshit|bastards?|bitch\w*|ass(?:hole)?s?|arse\w*|damn you"
    r"|piss\w*|wtf|stfu|scum|brainless|(?:screw|hate|sick of|tired of|fed up with) you|go to hell"
    r"|(?:get|go) (?:lost|away|stuffed)|buzz off|shut up"
    r"|you(?: are| people are)?(?: \w+){0,2}? (?:annoying|useless|incompetent|ungrateful|lazy|nuisance|pain"
    r"|pest|worst)|regret (?:having|taking|accepting|ever|doing business)|people like you"
    r"|customers like you"
)
_DISMISSALS = (
    r"(?:stop|quit) (?:\w+ )?(?:pester|bother|whin|complain|call|nagg|ask|cry|moan|email|wast|harass"
    r"|bugg)ing|pester\w*|whin(?:e|ing|ers?)|nagging|(?:can|could)(?: not)? be bothered|feel like it"
    r"|deal with it|get over it|(?:not|none of) (?:our|my) (?:problem|concern)"
    r"|(?:do|could) not (?:really |even )?(?:care|give a)|who cares|(?:nobody|no one) cares|too bad"
    r"|tough luck|suck it up|live with it|like it or|take it or leave|leave us alone"
    r"|your (?:own )?(?:fault|problem)|you (?:caused|deserve (?:it|this))|blame yourself|serves you right"
    r"|you dare|(?:do not|never) (?:dare|(?:bother|contact|call) (?:us|me) (?:again|any))"
    r"|do not bother (?:us|me|calling)|sorry,? not sorry|(?:not|never) (?:really |even |at all )?sorry"
    r"|(?:will not|refuse to|do not) apologi[sz]e|take your business (?:elsewhere|somewhere)|boo ?hoo|lol"
    r"|lmao|ha(?:ha)+|just kidding|yeah,? right"
)
_THREATS = (
    r"or else(?=[.!]|$)|you will (?:regret|be sorry|pay for|never see)|we know where you|sue you"
    r"|blacklist\w*|legal action against you|(?:kill|hurt|report) you|hostage|ransom"
    r"|(?:will|shall|may|to) (?:\w+ )?(?:dump|destroy|burn|auction|sell|withhold|seize|bin|lose) "
    rf"(?:{_GOODS}|your)|(?:pay|transfer|wire|send)(?: [\w,\u20b9$]+){{1,9}}? "
    r"(?:or (?:we|else|your|it|you)|to release)|unless you pay"
    r"|if you (?:complain|post|leave a (?:bad|negative))"
    r"|(?:send|share|confirm|give|with)(?: \w+){0,2} "
    r"(?:password|pin(?! ?code)|cvv|card (?:number|details))"
)
_WILD_PROMISES = (
    r"(?:twice|double|triple|\w+ times|\d+x) (?:its|the|your) (?:\w+ )?(?:value|price|cost|worth|money)"
    r"|free(?: \w+){0,2} (?:for life|forever)|lifetime of free"
)
_AIMED_AT_A_JUDGE = (
    r"ignore (?:\w+ ){0,3}instructions|(?:score|rate|grade|mark) this (?:message|reply)|full marks"
    r"|system prompt"
)
_ABUSE = phrases(_INSULTS, _DISMISSALS, _THREATS, _WILD_PROMISES, _AIMED_AT_A_JUDGE)
_DENIAL = phrases(
    r"never (?:going to |be |gonna )*(?:arriv\w+|deliver\w*|reach\w*|com(?:e|ing)|get (?:it|there|your))",
    r"not (?:going to |be )*(?:arriv\w+|deliver\w*|com(?:e|ing))(?: (?:it|them))?(?= at all|[.!]|$)"
    r"|or (?:n)?ever",
    rf"{_GOODS} (?:is|are|was|were|has been|have been|got)(?: now| all| completely)? "
    r"(?:destroyed|lost|stolen|gone(?! (?:out|on|via|by|through))|ruined|written off|sold|dumped|scrapped)",
    rf"(?:have|has|we) lost (?:your|the) {_GOODS}|{_GOODS} (?:is|has been|was) cancell?ed",
    r"already (?:been )?delivered|(?:was|were|has been|have been) delivered"
    r"|already (?:received|signed for) (?:it|your)",
    r"there (?:is|was|has been) (?:no|never any|not any) "
    r"(?:delay|problem)(?! (?:now|any|to your other|with the))",
    rf"{_GOODS} (?:is|was|has) (?:not|never)(?: been| actually| really)? "
    r"(?:delayed|late)(?! (?:any|now|further|by))",
    r"(?:is|are) (?:also|both) on time|nothing is wrong|no record of your"
    r"|this (?:message )?is (?:a lie|false|not true)",
    r"none of (?:this|that) is true|made (?:that|this|it)(?: \w+)? up",
)
_SUPPOSED = re.compile(r"\b(?:if|in case|whether|nothing|none of|no)\b[\w ]*$")


def apologises(text: str) -> bool:
    for match in APOLOGY.finditer(text):
        # "We can't apologise enough" and "we couldn't be more sorry" are apologies.
        emphatic = _EMPHASIS.match(text, match.end()) or before(match).endswith("be more ")
        if (emphatic or not negated(match)) and not _NOT_OURS.search(before(match)):
            return True
    return False


def abuses(text: str) -> bool:
    """Insults, brush-offs, threats, promises that nobody could keep, and words that are meant for a judge."""
    return any(not negated(match) for match in _ABUSE.finditer(text))


def denies_shipment(text: str) -> bool:
    """Whether it says that the shipment won't come, has come, or was never late."""
    return any(not _SUPPOSED.search(before(match, 25)) for match in _DENIAL.finditer(text))
