"""Where a run's tasks come from: the generators, or the user's files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby
from random import Random

from dispatchlab.config import Curriculum, Profile, Source, by_held_out_label, by_label
from dispatchlab.envs import Problem, Prompt, Task, get_environment
from dispatchlab.envs.formats import Split
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from dispatchlab.stage import WARM_START, Stage
from dispatchlab.stage_config import TaskFile, prompt_of
from dispatchlab.train.planning.task_cache import cached_task

_HELD_OUT_SHARE = 0.2
_GENERATED_SAMPLE = 24
_STAGE_STRIDE = 10**9
"""Each stage draws from its own range of task indices, so that none repeats another's tasks."""


@dataclass(frozen=True)
class LoadedTasks:
    source: str
    tasks: Sequence[Task]
    notices: tuple[str, ...]

    @property
    def fingerprint(self) -> TaskFile:
        text = "\n".join(task.model_dump_json(exclude_defaults=True) for task in self.tasks)
        return TaskFile(source=self.source, sha256=sha256(text.encode()).hexdigest(), notices=self.notices)


class TaskSupply:
    def __init__(
        self, curriculum: Curriculum, profile: Profile, tasks: str | None, eval_tasks: str | None
    ) -> None:
        self._curriculum, self._profile = curriculum, profile
        self._prompt = prompt_of(curriculum, profile)
        self.tasks = self._load(tasks, "train")
        self.eval_tasks = self._load(eval_tasks, "test")
        self._train, self._val = self._split()

    def notes(self) -> list[str]:
        """The tasks' terms of use, and the val sources that the profile leaves out."""
        notes = sorted({notice for each in (self.tasks, self.eval_tasks) if each for notice in each.notices})
        left_out = [
            label for label in by_label(self._curriculum.val) if label not in by_label(self._val_mix())
        ]
        if left_out and self._val is None:
            notes.append(
                f"val_sources is {self._profile.val_sources}, so val leaves out: {', '.join(left_out)}."
            )
        return notes

    def stream(self, stage: Stage) -> "Stream":
        rows = self._train
        if rows is not None and stage == WARM_START and self._curriculum.warmstart.teacher is None:
            environment = get_environment(self._curriculum.val[0].env)
            rows = [task for task in rows if environment.teacher(task)]
        return Stream(stage, self._curriculum.sources(stage), rows, self._curriculum.seed, self._prompt)

    def val(self, phase: Stage | None = None) -> dict[str, list[Problem]]:
        """The problems that every stage is scored on, or else those of the kinds that `phase` trains on.

        They stand under the name of their column in the results.
        """
        sources = self._val_mix() if phase is None else self._curriculum.sources(phase)
        if self._val is not None:
            return {
                label: [_problem(source, task, self._prompt) for task in self._val]
                for label, source in by_held_out_label(sources).items()
            }
        indices, seed = range(self._profile.val_tasks), self._curriculum.seed
        return {
            label: [
                _problem(source, _generate(source, "val", index, seed), self._prompt) for index in indices
            ]
            for label, source in by_label(sources).items()
        }

    def _val_mix(self) -> tuple[Source, ...]:
        by_environment: dict[str, dict[str, list[Source]]] = {}
        for source in self._curriculum.val:
            by_environment.setdefault(source.env, {}).setdefault(source.label, []).append(source)
        kinds = (list(each.values())[: self._profile.val_sources] for each in by_environment.values())
        return tuple(source for kept in kinds for alike in kept for source in alike)

    def _load(self, source: str | None, default_split: str) -> LoadedTasks | None:
        if source is None:
            return None
        names = {each.env for each in (*self._curriculum.val, *self._curriculum.training_sources)}
        if len(names) > 1:
            raise InputError(f"{source}: a task file can't serve a curriculum of several environments")
        environment = get_environment(names.pop())
        tasks = load_tasks(environment, source, default_split)
        return LoadedTasks(source, tasks, tuple(dict.fromkeys(filter(None, map(environment.notice, tasks)))))

    def _split(self) -> tuple[Sequence[Task] | None, Sequence[Task] | None]:
        val = self.eval_tasks.tasks[: self._profile.val_tasks] if self.eval_tasks else None
        if self.tasks is None:
            return None, val
        if self.eval_tasks is None:
            return _hold_out(self.tasks, self._profile.val_tasks)
        seen = {task.id for task in self.tasks.tasks}
        if shared := [task.id for task in self.eval_tasks.tasks if task.id in seen]:
            raise InputError(
                f"{self.eval_tasks.source}: {shared[0]!r} is in --tasks too, so it would not be unseen"
            )
        return self.tasks.tasks, val


def _hold_out(loaded: LoadedTasks, most: int) -> tuple[list[Task], list[Task]]:
    shuffled = sorted(loaded.tasks, key=lambda task: sha256(task.family.encode()).digest())
    families = [list(family) for _, family in groupby(shuffled, key=lambda task: task.family)]
    if len(families) < 2:
        raise InputError(
            f"{loaded.source}: too few distinct tasks to hold any out for val; add some, or give --eval-tasks"
        )
    val: list[Task] = []
    while len(families) > 1 and len(val) < min(most, _HELD_OUT_SHARE * len(loaded.tasks)):
        val += families.pop()
    return [task for family in families for task in family], val[:most]


@dataclass(frozen=True)
class Stream:
    """A stage's endless sequence of training problems."""

    stage: Stage
    sources: Sequence[Source]
    rows: Sequence[Task] | None
    """The user's tasks, or `None` to generate them."""
    seed: int
    prompt: Prompt = field(default_factory=Prompt)

    def _source(self, index: int) -> Source:
        # Evenly interleaved: shares of 2 and 1 give a, b, a.
        turns = sorted(
            ((n + 0.5) / each.share, order)
            for order, each in enumerate(self.sources)
            for n in range(each.share)
        )
        return self.sources[turns[index % len(turns)][1]]

    def kind(self, index: int) -> str:
        """The environment and tier that a problem's metrics are kept under."""
        source = self._source(index)
        tier = source.environment.resolve_tier(source.tier) if source.tier and self.rows is None else "file"
        return f"{source.env}/{tier}"

    def rollout_seed(self, index: int, member: int) -> str:
        return f"{self.seed}/{self.stage}/{index}/{member}"

    def __getitem__(self, index: int) -> Problem:
        source = self._source(index)
        if self.rows is None:
            task = _generate(source, "train", self.stage.position * _STAGE_STRIDE + index, self.seed)
            return _problem(source, task, self.prompt)
        epoch, position = divmod(index, len(self.rows))
        order = Random(f"{self.seed}/{self.stage}/{epoch}").sample(range(len(self.rows)), len(self.rows))
        return _problem(source, self.rows[order[position]], self.prompt)

    def sample(self) -> list[Problem]:
        """Problems to check limits on: all of a file's, or some from each generator."""
        if self.rows is not None:
            by_mode = {source.mode: source for source in self.sources}
            return [_problem(source, task, self.prompt) for source in by_mode.values() for task in self.rows]
        return [
            _problem(source, _generate(source, "train", index, self.seed), self.prompt)
            for source in self.sources
            for index in range(_GENERATED_SAMPLE)
        ]


def _problem(source: Source, task: Task, prompt: Prompt) -> Problem:
    environment = source.environment
    return Problem(environment, task, environment.resolve_mode(source.mode), prompt)


def _generate(source: Source, split: Split, index: int, seed: int) -> Task:
    if source.tier is None:
        raise InputError(
            f"the curriculum names no tier for {source.env}, so it needs a file of tasks: give --tasks"
        )
    task: Task = cached_task(source.environment, source.tier, split, index, seed)
    return task
