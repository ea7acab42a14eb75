"""Where a task comes from. Verifiers copies task data into traces, so they hold this and not the task."""

from functools import cache, lru_cache

from dispatchlab.envs import Problem, Task, get_environment
from dispatchlab.envs.formats import Split
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from dispatchlab.files import Record


class Generated(Record):
    tier: str
    split: Split
    index: int
    seed: int


class Stored(Record):
    tasks: str
    split: Split
    id: str


class Source(Record):
    environment: str
    mode: str
    origin: Generated | Stored


@lru_cache(maxsize=1024)
def problem_at(source: Source) -> Problem:
    environment, origin = get_environment(source.environment), source.origin
    if isinstance(origin, Generated):
        task = environment.task(origin.tier, origin.split, origin.index, origin.seed)
    elif (task := stored_tasks(source.environment, origin.tasks, origin.split).get(origin.id)) is None:
        raise InputError(f"{origin.tasks}: no task has the id {origin.id!r}")
    return Problem(environment, task, source.mode)


@cache
def stored_tasks(environment: str, tasks: str, split: Split) -> dict[str, Task]:
    return {task.id: task for task in load_tasks(get_environment(environment), tasks, split)}
