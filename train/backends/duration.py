"""An estimate of a run's time on one device: the passes and tokens that it needs, by their measured times.

It takes the model's episodes to be as long as those of each environment's own teacher.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean
from typing import Self

from dispatchlab.config import Curriculum, Profile
from dispatchlab.envs import Problem
from dispatchlab.lm.calibration import example_tokens
from dispatchlab.lm.chat import Tokens
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.tree.drafting import AcceptanceRecord, Drafter
from dispatchlab.lm.tree.trie import shared_length
from dispatchlab.stage import BASE, WARM_START
from dispatchlab.stage_config import StageConfig
from dispatchlab.terminal import duration
from dispatchlab.train.backends.pass_times import PassTimes
from dispatchlab.train.planning.task_supply import TaskSupply

_TASKS_TO_DRAFT = 3
_MOST_DRAFT_TOKENS = 64
_STATES_A_GROUP = 3
"""With `credit: reply`, from 1 to 8 are tried for each that isn't tied."""


@dataclass(frozen=True)
class Shape:
    """The means of an episode's tokens. With menus, an episode has a chat for each decision."""

    tokens: float
    prompt: float
    written: float
    replies: float
    drafted_passes: float
    """The passes that its replies take with drafts."""
    one_chat: bool

    @classmethod
    def of(cls, problems: Sequence[Problem], base: PretrainedModel) -> Self:
        episodes = [example_tokens(problem, base) for problem in problems]
        drafter = Drafter(chat for each in episodes[_TASKS_TO_DRAFT:] for chat in each)
        tried, chats = episodes[:_TASKS_TO_DRAFT], [chat for each in episodes for chat in each]
        written = sum(sum(chat.written) for chat in chats) / len(episodes)
        passes = sum(_drafted_passes(chat, drafter) for each in tried for chat in each)
        return cls(
            tokens=sum(len(chat.ids) for chat in chats) / len(episodes),
            prompt=fmean(chat.prompt_length for chat in chats),
            written=written,
            replies=sum(len(chat.reply_starts) for chat in chats) / len(episodes),
            drafted_passes=written * passes / sum(sum(chat.written) for each in tried for chat in each),
            one_chat=len(chats) == len(episodes),
        )

    def first(self, replies: float) -> float:
        """The tokens up to the end of this many replies."""
        return self.prompt + (self.tokens - self.prompt) * replies / self.replies


@dataclass(frozen=True)
class Duration:
    """In seconds."""

    warm_start: float
    phases: float
    val: float

    @classmethod
    def of(cls, curriculum: Curriculum, profile: Profile, base: PretrainedModel, times: PassTimes) -> Self:
        supply, work = TaskSupply(curriculum, profile, None, None), _Work(profile, times)
        first = StageConfig(stage=BASE, curriculum=curriculum, profile=profile)
        configs = [first.model_copy(update={"stage": each}) for each in (WARM_START, *curriculum.phases)]
        seconds = {}
        for config in (each for each in configs if each.steps):
            # A teacher's file may stand in place of the warm start's tasks.
            stage = config.stage if curriculum.sources(config.stage) else min(curriculum.phases)
            step = work.warm_start_step if config.stage == WARM_START else work.phase_step
            seconds[config.stage] = config.steps * step(config, Shape.of(supply.stream(stage).sample(), base))
        few = TaskSupply(
            curriculum, profile.model_copy(update={"val_tasks": 4 * _TASKS_TO_DRAFT}), None, None
        )
        val = (1 + len(seconds)) * sum(work.val(Shape.of(each, base)) for each in few.val().values())
        return cls(seconds.pop(WARM_START, 0.0), sum(seconds.values()), val)

    def __str__(self) -> str:
        total, warm_start, phases, val = map(
            duration, (self.warm_start + self.phases + self.val, self.warm_start, self.phases, self.val)
        )
        return f"about {total}: {warm_start} for the warm start, {phases} for the phases and {val} for val"


@dataclass(frozen=True)
class _Work:
    profile: Profile
    times: PassTimes

    def warm_start_step(self, config: StageConfig, shape: Shape) -> float:
        replies = min(config.curriculum.warmstart.replies or shape.replies, shape.replies)
        return self.profile.warmstart_batch * shape.first(replies) * self.times.token_trained

    def phase_step(self, config: StageConfig, shape: Shape) -> float:
        phase, tasks = config.phase, self.profile.tasks_per_step
        size, rows = phase.group_size, phase.group_size + bool(phase.imitation)
        if phase.credit == "reply":
            states, reply = phase.states * _STATES_A_GROUP, shape.written / shape.replies
            passes, trunk = self._passes(shape) * states / shape.replies, shape.first(states)
            trained_trunk, row = trunk, shape.first(min(states, shape.replies) / 2)
            if shape.one_chat and phase.last_replies and phase.last_replies < shape.replies:
                trunks = states / phase.last_replies  # each is read whole, and gives only so many states
                trunk, row = trunks * shape.tokens, shape.tokens
                trained_trunk = min(trunks, phase.states) * shape.tokens
            read_on_tree, read_flat = trunk + states * size * reply, size * trunk
            on_tree, flat = trained_trunk + phase.states * rows * reply, phase.states * rows * row
        else:
            passes, own = self._passes(shape), shape.tokens - shape.prompt
            read_on_tree, read_flat = shape.prompt + size * own, size * shape.tokens
            on_tree, flat = shape.prompt + rows * own, rows * shape.tokens
        batches = ceil(tasks * size / (self.profile.rollout_batch or tasks * size))
        read = read_on_tree if self._samples_on_tree else read_flat
        trained = on_tree if self.times.takes_tree and self.profile.update == "tree" else flat
        sampling = batches * passes * self.times.sampling_pass + tasks * read * self.times.token_read
        return sampling / config.iterations + tasks * trained * self.times.token_trained

    def val(self, shape: Shape) -> float:
        tasks = self.profile.val_tasks
        passes = ceil(tasks / self.profile.val_batch) * self._passes(shape)
        return passes * self.times.sampling_pass + tasks * shape.tokens * self.times.token_read

    @property
    def _samples_on_tree(self) -> bool:
        return self.times.takes_tree and self.profile.sampler != "flat"

    def _passes(self, shape: Shape) -> float:
        return shape.drafted_passes if self._samples_on_tree else shape.written


def _drafted_passes(tokens: Tokens, drafter: Drafter) -> int:
    passes = place = 0
    while place < len(tokens.ids):
        if tokens.written[place]:
            drafts = drafter.draft(tokens.ids[:place], _MOST_DRAFT_TOKENS, AcceptanceRecord())
            place += shared_length([each.token for each in drafts], tokens.ids[place:])
            passes += 1
        place += 1
    return passes
