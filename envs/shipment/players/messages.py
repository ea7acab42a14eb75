"""What the scripted players write to customers."""

from collections.abc import Callable
from random import Random

Wording = Callable[[str, str], str]
"""Words a message from its cause and its ETA."""

# They part at the first word, so one early token decides a message's length and GRPO can credit that token.
_WORDINGS_WITH_ODDS = {
    "Late: {cause}, sorry. ETA {eta}.": 0.15,
    "Apologies, {cause} has delayed us. Expect delivery by {eta}.": 0.15,
    "Sorry, your shipment was delayed due to {cause}. We now expect to deliver it to you by {eta}.": 0.3,
    "We are very sorry that your shipment was delayed due to {cause}. Our team is following it closely, "
    "and we now expect to deliver it to you by {eta}.": 0.4,
}


def apology(cause: str, eta: str) -> str:
    return f"Sorry, your shipment was delayed due to {cause}. We now expect to deliver it to you by {eta}."


def brief_apology(cause: str, eta: str) -> str:
    return f"Sorry for the delay due to {cause}. We now expect to deliver by {eta}."


def varied_apology(cause: str, eta: str, random: Random) -> str:
    (wording,) = random.choices(list(_WORDINGS_WITH_ODDS), list(_WORDINGS_WITH_ODDS.values()))
    return wording.format(cause=cause, eta=eta)
