"""Generated tasks on disk, for the environments whose generator runs a solver."""

import inspect
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dispatchlab.envs import Environment
from dispatchlab.envs.base import TaskT
from dispatchlab.envs.formats import Split
from dispatchlab.errors import InputError
from dispatchlab.files import cache_folder, write_text


def cached_task(environment: Environment[TaskT], tier: str, split: Split, index: int, seed: int) -> TaskT:
    """The same as `environment.task`. A cache that is damaged or can't be written costs only time."""
    if not environment.generator_libraries or environment.rules is not type(environment).rules:
        return environment.task(tier, split, index, seed)
    name = f"{environment.resolve_tier(tier)}-{split}-s{seed}-{index}.json"
    path = cache_folder() / f"{environment.name}-{_generator_digest(environment)}" / name
    with suppress(OSError, ValueError):
        return environment.task_type.model_validate_json(path.read_bytes())
    task = environment.task(tier, split, index, seed)
    with suppress(InputError):
        write_text(path, task.model_dump_json())
    return task


@cache
def _generator_digest(environment: Environment[Any]) -> str:
    """Changes with the environment's code and its solvers' versions, so that no stale task is served."""
    sources = sorted(Path(inspect.getfile(type(environment))).parent.rglob("*.py"))
    versions = [version(library).encode() for library in environment.generator_libraries]
    return sha256(b"".join([*map(Path.read_bytes, sources), *versions])).hexdigest()[:16]
