"""Pays for replies in the form that was asked for."""

from pydantic import NonNegativeFloat, PositiveFloat

from dispatchlab.envs.transcript import Transcript, TurnForm
from dispatchlab.files import Record
from dispatchlab.rewards.base import Penalties, Reward


class FormWeights(Record):
    syntax: PositiveFloat = 0.4
    concise: NonNegativeFloat = 0.1
    opened: NonNegativeFloat = 0.25
    closed: NonNegativeFloat = 0.25

    def credit(self, form: TurnForm) -> float:
        parts = [
            (self.syntax, form.syntax),
            (self.concise, form.concise),
            (self.opened, form.opened),
            (self.closed, form.closed),
        ]
        that_apply = [(weight, earned) for weight, earned in parts if earned is not None]
        return sum(weight * earned for weight, earned in that_apply) / sum(weight for weight, _ in that_apply)


class StructurePenalties(Penalties):
    duplicate_end_turn: NonNegativeFloat = 0.5
    repeated_status: NonNegativeFloat = 0.3


class Structure(Reward):
    """How well the replies kept to the format, averaged over the task's turns, minus penalties.

    Attributes:
        parts: The weights of the fields of `TurnForm`, normalised over those that apply.
        penalties: The cost of each repeated call. Their sum is divided by the number of turns.
    """

    parts: FormWeights = FormWeights()
    penalties: StructurePenalties = StructurePenalties()

    def __call__(self, transcript: Transcript) -> float:
        facts = transcript.facts
        earned = sum(self.parts.credit(form) for form in facts.forms)
        return earned / facts.turns - self.penalties.bounded_charge(facts.faults, facts.turns)
