"""`credit: reply`. A group is several replies to one state, each valued once a critic has played on.

trunk ──► state ──► state ──► state        the first reply of each group carries the trunk on
            ├─ reply ─► critic ─► rewards
            └─ reply ─► critic ─► rewards
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from dispatchlab.config import Phase
from dispatchlab.envs import Problem, Situation, Transcript
from dispatchlab.envs.loop import play_on, resume
from dispatchlab.errors import InputError
from dispatchlab.lm.chat import Tokens
from dispatchlab.lm.policy import ModelPolicy
from dispatchlab.train.planning.task_supply import Stream
from dispatchlab.train.step.collect import Collected, PolicyMaker
from dispatchlab.train.step.imitation import Imitation
from dispatchlab.train.step.rollout import Group, Rollout

_MOST_STATES_A_GROUP = 8
"""The states that are tried for each group that is wanted, before tied ones have to do."""
_NEXT_TRUNK = 10_000_019
"""A trunk that ends too soon is followed by the problem this far on. A prime, so that a mix stays mixed."""


def _lead_in(problem: Problem, phase: Phase) -> list[str]:
    """The replies with which the critic begins a trunk."""
    if phase.last_replies is None:
        return []
    return play_on(problem, [], problem.environment.policies[phase.critic]).replies[: -phase.last_replies]


class _Search:
    """The search along trunk episodes for the groups of one task's place in a step."""

    def __init__(self, stream: Stream, phase: Phase, policy: ModelPolicy, index: int, slots: range) -> None:
        self._stream, self._phase, self._policy = stream, phase, policy
        self._wanted = phase.states
        self.slots = slots
        self.drawn: list[Group] = []
        self.found: list[Group] = []
        """Those of `drawn` that have something to teach."""
        self.episodes: list[Transcript] = []
        self._begin(index)

    def _begin(self, index: int) -> None:
        self._index = index
        self.problem, self.kind = self._stream[index], self._stream.kind(index)
        self._lead_in = _lead_in(self.problem, self._phase)
        self.trunk = resume(self.problem, self._lead_in)
        self._policy.take_over(self.slots[0], self.trunk.messages)

    @property
    def done(self) -> bool:
        return len(self.found) == self._wanted or len(self.drawn) == _MOST_STATES_A_GROUP * self._wanted

    def situations(self) -> list[Situation[Any]]:
        situation = self.trunk.situation(self.slots[0])
        return [replace(situation, slot=slot) for slot in self.slots]

    def advance(self, reply: str | None) -> None:
        if reply is None and self.trunk.replies == self._lead_in:  # such trunks would never fill a step
            raise InputError(
                f"last_replies: what {self._phase.critic} writes in task {self.problem.task.id} leaves the "
                "model no room to reply; raise max_episode_tokens, or use a briefer critic"
            )
        self.trunk.advance(reply)
        if self.trunk.open:
            return
        if not self._lead_in:
            self.episodes.append(self.trunk.finish())
        if not self.done:
            self._begin(self._index + _NEXT_TRUNK)

    def groups(self) -> list[Group]:
        """TRL needs the same number in every step, so tied ones make up for any that are missing."""
        tied = cycle(each for each in reversed(self.drawn) if each.tied)
        return [*self.found, *islice(tied, self._wanted - len(self.found))]


@dataclass(frozen=True)
class ReplyGroups:
    stream: Stream
    phase: Phase
    side_by_side: int | None
    """The most replies that are drawn at once, though never less than a group."""
    imitation: Imitation | None = None

    def collect(self, indices: Sequence[int], make_policy: PolicyMaker) -> Collected:
        size, states = self.phase.group_size, self.phase.states
        tasks = [index // states for index in indices[::states]]
        at_once = max(1, self.side_by_side // size) if self.side_by_side else len(tasks)
        collected = Collected()
        for start in range(0, len(tasks), at_once):
            batch = tasks[start : start + at_once]
            seeds = [self.stream.rollout_seed(task, member) for task in batch for member in range(size)]
            policy = make_policy(seeds)
            searches = [
                _Search(self.stream, self.phase, policy, task, range(number * size, (number + 1) * size))
                for number, task in enumerate(batch)
            ]
            self._fill(searches, policy)
            for search in searches:
                collected.groups += search.groups()
                collected.drawn += search.drawn
                collected.episodes += search.episodes
        return collected

    def _fill(self, searches: Sequence[_Search], policy: ModelPolicy) -> None:
        while live := [each for each in searches if not each.done]:
            for search in live:
                policy.fork(search.slots[0], search.slots[1:])
            situations = [situation for search in live for situation in search.situations()]
            replies = dict(zip((each.slot for each in situations), policy.reply(situations), strict=True))
            for search in live:
                drawn = [(replies[slot], policy.tokens[slot]) for slot in search.slots]
                if written := [(reply, tokens) for reply, tokens in drawn if reply is not None]:
                    search.drawn.append(group := self._group(search, written))
                    search.found += [group] if self._teaches(group) else []
                search.advance(replies[search.slots[0]])

    def _teaches(self, group: Group) -> bool:
        """Replies that all make one mistake are tied, and only the teacher can show the way out."""
        return not group.tied or (not self.phase.imitate_choices and group.misses_demonstration)

    def _group(self, search: _Search, written: Sequence[tuple[str, Tokens]]) -> Group:
        problem, so_far = search.problem, search.trunk.replies
        critic = problem.environment.policies[self.phase.critic]
        rollouts: dict[tuple[int, ...], Rollout] = {}
        for reply, tokens in written:
            if tuple(tokens.ids) not in rollouts:
                # A model that is cut off gives up, and no critic may make that good.
                transcript = play_on(problem, [*so_far, reply], None if tokens.cut_off else critic)
                rollout = Rollout.scored(tokens.last_reply(), transcript, self.phase.rewards, len(so_far))
                rollouts[tuple(tokens.ids)] = rollout.up_to_its_last_doubt()
        group = Group(problem, search.kind, [rollouts[tuple(tokens.ids)] for _, tokens in written])
        return self.imitation.of_reply(group) if self.imitation else group
