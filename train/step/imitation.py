"""A share of imitation in a phase: each group gets one more row, which the warm start's teacher wrote."""

from collections.abc import Set
from dataclasses import dataclass, replace
from math import nan
from statistics import fmean

from dispatchlab.envs import Policy, Problem, play
from dispatchlab.envs.loop import resume
from dispatchlab.lm.chat import ChatFormat, Tokens
from dispatchlab.lm.tree.trie import shared_length
from dispatchlab.train.step.rollout import Group, Rollout

_DRAWS = 48
"""The times that the teacher is asked, to find the tokens that it leaves to chance."""


@dataclass(frozen=True)
class Imitation:
    chat: ChatFormat
    teacher: str | None
    """`None` leaves the choice to each task's environment."""
    choices: bool = True
    """Its random choices keep a model exploring, and for the same reason keep it from settling."""

    def of_episode(self, group: Group) -> Group:
        teacher = self._teacher(group.problem)
        tokens = self.chat.episode(play([group.problem], teacher)[0].messages) if teacher else Tokens()
        return _with_demonstration(group, tokens)

    def of_reply(self, group: Group) -> Group:
        """The teacher answers the state that the model has reached, which it may never reach itself."""
        rollout, teacher, tokens = group.rollouts[0], self._teacher(group.problem), Tokens()
        situation = resume(group.problem, rollout.transcript.replies[: rollout.first_reply]).situation(0)
        asked = [replace(situation, draw=draw) for draw in range(1 if self.choices else _DRAWS)]
        answers = dict.fromkeys(teacher.reply(asked) if teacher else ())
        legal = [
            each for each in answers if each is not None and (each in situation.menu or not situation.menu)
        ]
        if not legal:
            return _with_demonstration(group, tokens)
        replies = list(map(self.chat.reply, legal))
        tokens.add_context(rollout.prompt)
        if situation.menu:
            tokens.add_option(replies[0], list(map(self.chat.reply, situation.menu)))
        else:
            tokens.add_context(self.chat.empty_thought)
            tokens.add_reply(replies[0])
        return _with_demonstration(group, tokens, {shared_length(replies[0], each) for each in replies})

    def _teacher(self, problem: Problem) -> Policy | None:
        environment = problem.environment
        return environment.policies[self.teacher] if self.teacher else environment.teacher(problem.task)


def _with_demonstration(group: Group, tokens: Tokens, forks: Set[int] = frozenset()) -> Group:
    """Where the teacher has nothing to show, a row with no token to train stands in."""
    row = replace(group.rollouts[0], replies=())
    if any(tokens.written):
        row = Rollout.of(tokens, row.transcript).untrained_at(forks)
        # No sampler drew it, and TRL reads NaN as that.
        row = replace(row, logprobs=[nan] * len(row.completion))
    # It isn't scored. With the group's means, it leaves TRL's logged means as they are.
    names = {name for each in group.rollouts for name in each.rewards}
    means = {
        name: fmean(each.rewards[name] for each in group.rollouts if name in each.rewards) for name in names
    }
    return replace(group, demonstration=replace(row, rewards=means, reward=None))
