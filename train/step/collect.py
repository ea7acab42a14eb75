"""Playing a step's problems, and scoring each rollout once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dispatchlab.config import Phase
from dispatchlab.envs import Problem, Transcript, play
from dispatchlab.lm.policy import ModelPolicy
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.step.imitation import Imitation
from dispatchlab.train.step.rollout import Group, Rollout

PolicyMaker = Callable[[Sequence[str]], ModelPolicy]
"""The model as it now stands, from a seed for each episode that it will play side by side."""


@dataclass
class Collected:
    groups: list[Group] = field(default_factory=list)
    """To train on: one for each index."""
    drawn: list[Group] = field(default_factory=list)
    """All that were drawn, with those that were skipped."""
    episodes: list[Transcript] = field(default_factory=list)
    """Those that the model played to their end by itself."""


class Collector(Protocol):
    def collect(self, indices: Sequence[int], make_policy: PolicyMaker) -> Collected:
        """It depends on the indices and the weights alone, so a resume is exact."""


@dataclass(frozen=True)
class EpisodeGroups:
    """`credit: episode`. A group is several whole episodes of one problem."""

    stream: Stream
    phase: Phase
    side_by_side: int | None
    """The most episodes that are played at once."""
    imitation: Imitation | None = None

    def collect(self, indices: Sequence[int], make_policy: PolicyMaker) -> Collected:
        stream, size = self.stream, self.phase.group_size
        problems = {index: stream[index] for index in indices}
        plays = [(index, member) for index in indices for member in range(size)]
        rollouts, at_once = [], self.side_by_side or len(plays)
        for start in range(0, len(plays), at_once):
            batch = plays[start : start + at_once]
            policy = make_policy([stream.rollout_seed(index, member) for index, member in batch])
            transcripts = play([problems[index] for index, _ in batch], policy)
            for slot, transcript in enumerate(transcripts):
                rollouts.append(Rollout.scored(policy.tokens[slot], transcript, self.phase.rewards))
        groups = [
            self._group(problems[index], stream.kind(index), rollouts[number * size : (number + 1) * size])
            for number, index in enumerate(indices)
        ]
        return Collected(groups, groups, [each.transcript for each in rollouts])

    def _group(self, problem: Problem, kind: str, rollouts: Sequence[Rollout]) -> Group:
        group = Group(problem, kind, rollouts)
        return self.imitation.of_episode(group) if self.imitation else group
