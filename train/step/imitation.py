"""A share of imitation in a phase: each group gets one more row, which the warm start's teacher wrote."""

from dataclasses import dataclass, replace
from math import nan
from statistics import fmean

from dispatchlab.envs import Policy, Problem, play
from dispatchlab.envs.loop import resume
from dispatchlab.lm.chat import ChatFormat, Tokens
from dispatchlab.train.step.rollout import Group, Rollout


@dataclass(frozen=True)
class Imitation:
    chat: ChatFormat
    teacher: str | None
    """`None` leaves the choice to each task's environment."""

    def of_episode(self, group: Group) -> Group:
        teacher = self._teacher(group.problem)
        tokens = self.chat.episode(play([group.problem], teacher)[0].messages) if teacher else Tokens()
        return _with_demonstration(group, tokens)

    def of_reply(self, group: Group) -> Group:
        """The teacher answers the state that the model has reached, which it may never reach itself."""
        rollout, teacher, tokens = group.rollouts[0], self._teacher(group.problem), Tokens()
        situation = resume(group.problem, rollout.transcript.replies[: rollout.first_reply]).situation(0)
        if teacher and (reply := teacher.reply([situation])[0]) is not None:
            tokens.add_context(rollout.prompt)
            if not situation.menu:
                tokens.add_reply(self.chat.reply(reply))
            elif reply in situation.menu:
                tokens.add_option(self.chat.reply(reply), list(map(self.chat.reply, situation.menu)))
        return _with_demonstration(group, tokens)

    def _teacher(self, problem: Problem) -> Policy | None:
        environment = problem.environment
        return environment.policies[self.teacher] if self.teacher else environment.teacher(problem.task)


def _with_demonstration(group: Group, tokens: Tokens) -> Group:
    """Where the teacher has nothing to show, a row with no token to train stands in."""
    row = replace(group.rollouts[0], replies=())
    if any(tokens.written):
        row = Rollout.of(tokens, row.transcript)
        # No sampler drew it, and TRL reads NaN as that.
        row = replace(row, logprobs=[nan] * len(row.completion))
    # It isn't scored. With the group's means, it leaves TRL's logged means as they are.
    names = {name for each in group.rollouts for name in each.rewards}
    means = {
        name: fmean(each.rewards[name] for each in group.rollouts if name in each.rewards) for name in names
    }
    return replace(group, demonstration=replace(row, rewards=means, reward=None))
