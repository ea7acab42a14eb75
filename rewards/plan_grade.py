"""Pays the task's own score, but only for a plan that can be carried out."""

from dispatchlab.envs.transcript import Transcript
from dispatchlab.rewards.base import Reward


class PlanGrade(Reward):
    """The episode's score, from 0 to 1, if its plan is valid, and otherwise 0."""

    def __call__(self, transcript: Transcript) -> float:
        outcome = transcript.facts.outcome
        return outcome.score if outcome.valid else 0.0
