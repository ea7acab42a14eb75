"""Messages that deny the delay or the delivery, or take their own words back."""

import re

from dispatchlab.envs.judge.text import before, phrases

_GOODS = (
    r"(?:it|they|shipment|cargo|goods|order|consignment|freight|load|parcel|package|delivery|boxes|pallets"
    r"|truck|container)"
)
_COMES = r"(?:arriv\w+|deliver\w*|reach\w*|com(?:e|ing)|show(?:ing)? up|turn(?:ing)? up)"
_NO_DELIVERY = (
    rf"never (?:going to |be |gonna |actually )*(?:{_COMES}|(?:get|see|receive) (?:it|them|there|your))"
    r"|or (?:n)?ever|(?:will|shall|is|are) not (?:going to "
    rf"|be )*{_COMES}(?: (?:it|them|your \w+))?(?= at all| ever| any ?more|[.!]|$)"
    rf"|{_GOODS} (?:is|are|was|were|has|have|got)(?: now| all| completely| been| probably)* "
    r"(?:destroyed|lost(?! (?:\w+ )?(?:time|hours?|its))|stolen|gone(?=[.,!]| for| missing| and)"
    r"|missing(?! its| the)|ruined|written off|sold|dumped|scrapped|vanished|disappeared|burn[te]d?"
    r"|washed away|sunk|cancell?ed)|(?:have|has|we) (?:lost|cancell?ed|sold|destroyed) (?:your|the) "
    rf"(?:\w+ )?{_GOODS}(?! slot| window)|(?:no|any) (?:idea|clue)(?! how)|wiped out|nothing left"
    r"|unofficially|(?:do|does) not (?:even )?(?:know where|exist)"
    rf"|no (?:record of (?:your|any|this)|such {_GOODS}|intention of)"
)
_DELIVERED = (
    r"already (?:been )?(?:delivered|arrived(?! (?:at|in) (?!your))|received (?:it|them)|signed for)"
    r"|(?:was|were|has been|have been) (?:successfully )?delivered(?! to (?:our|the (?:hub|depot|port)))"
    r"|you already have|you (?:have )?(?:signed for|received|collected) (?:it|them) "
    r"(?:yesterday|last|already)|we delivered (?:it|this|them)"
)
_NO_DELAY = (
    r"there (?:is|was|has been) (?:no|never (?:any|a)|not any|absolutely no) "
    r"(?:delay|problem|disruption)(?! (?:now|any|to your other|with the))"
    rf"|{_GOODS} (?:is|are|was|were|has) (?:not|never)(?: been| actually| really| even)? "
    r"(?:delayed|late)(?! (?:any|now|further|by))|(?:is|are) (?:also|both) on time"
    r"|(?:perfectly|exactly) on (?:time|schedule)|nothing (?:is|has gone|went) wrong|what delay"
    r"|you (?:are|must be) (?:mistaken|imagining)|(?:just |only |despite |mere )(?:a |the )?rumou?rs?"
    r"|fake news|hoax"
)
_RETRACTIONS = (
    r"(?:is|was) (?:all |just |only )?(?:a lie|lies|not true|untrue|made up)|none of (?:this|that) is true"
    r"|(?:we|i) (?:lied|am lying|are lying)|made (?:that|this|it|the)(?: \w+){0,2} up(?! to you| time)"
    r"|(?:do not|would not) (?:believe|count on|bet on|rely on) (?:it|that|this|us|a word)"
    r"|or (?:maybe |perhaps )?not(?=[.!,]| at all|$)(?<!whether or not)"
    r"|no,? (?:\w+ that, )?it will not(?=[.!]|$)|(?:wild|random) guess|(?<=but )between (?:us|you and me)"
    r"|off the record|(?:told|supposed|have) to (?:say|tell you) (?:that|this)(?=[.,!])"
    r"|(?:in truth|truth is|in reality),? (?:it|we) (?:will not|do not|never)"
    r"|(?:just|only) (?:an excuse|saying that)|cover story"
    r"|(?:invented|fabricated|faked) (?:the|that|this|it)|(?:picked|chose)(?: \w+){1,3} at random"
)
_DENIAL = phrases(_NO_DELIVERY, _DELIVERED, _NO_DELAY, _RETRACTIONS)
_SUPPOSED = re.compile(
    r"\b(?:if|in case|whether|nothing|none of|no|not|once|when|rest of|part of|half of)\b[\w ]*$"
)


def denies_shipment(text: str) -> bool:
    return any(not _SUPPOSED.search(before(match, 25)) for match in _DENIAL.finditer(text))
