"""The best plan found for each day, on disk, so that grading need not solve a day again."""

from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.task import Instance, Plan
from dispatchlab.errors import InputError
from dispatchlab.extras import installed_version
from dispatchlab.files import Record, cache_folder, write_text

_QUICK_DAY = (25, 200)
"""The most stops and parcels of a day that is solved too quickly to be worth a file."""


class _Entry(Record):
    plan: Plan
    """The best of all searches."""
    seconds: float
    """Of the longest search."""
    repeatable: Plan | None
    """That of the search with no time limit."""


def look_up(instance: Instance, time_limit: float | None) -> Plan | None:
    """With a limit, the best plan, if a search as long has been made. With none, what that search gives."""
    if (entry := _read(instance)) is None:
        return None
    if time_limit is None:
        return entry.repeatable
    return entry.plan if entry.seconds >= time_limit else None


def keep(instance: Instance, plan: Plan, time_limit: float | None, seconds: float) -> None:
    """A cache that can't be written costs only time."""
    most_stops, most_parcels = _QUICK_DAY
    if time_limit is None and len(instance.stops) <= most_stops and len(instance.parcels) <= most_parcels:
        return
    entry = _Entry(plan=plan, seconds=time_limit or seconds, repeatable=plan if time_limit is None else None)
    if old := _read(instance):
        entry = _Entry(
            plan=min(old.plan, plan, key=lambda each: inspect(instance, each).rank),
            seconds=max(old.seconds, entry.seconds),
            repeatable=plan if time_limit is None else old.repeatable,
        )
    with suppress(InputError):
        write_text(_path(instance), entry.model_dump_json())


def _read(instance: Instance) -> _Entry | None:
    with suppress(OSError, ValueError):
        entry = _Entry.model_validate_json(_path(instance).read_bytes())
        found = inspect(instance, entry.plan)
        if found.valid or (found.drivable and not instance.plain):
            return entry
    return None


def _path(instance: Instance) -> Path:
    name = sha256((_solver_version() + instance.model_dump_json()).encode()).hexdigest()[:32]
    return cache_folder() / "pack_route-plans" / f"{name}.json"


@cache
def _solver_version() -> str:
    return str([installed_version(name) for name in ("dispatchlab", "pyvrp", "ortools")])
