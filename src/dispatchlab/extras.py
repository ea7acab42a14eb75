"""Checking an optional part of the install, without importing any of it."""

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from dispatchlab.errors import InputError

_DISPENSABLE = ("wandb", "wandb-workspaces")
"""Training goes on without these, as it must on a machine with no network."""


def requirements(extra: str) -> Iterator[Requirement]:
    every = map(Requirement, requires("dispatchlab") or ())
    return (each for each in every if each.marker and each.marker.evaluate({"extra": extra}))


def installed_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def problem_with(extra: str) -> str | None:
    if not (needed := list(requirements(extra))):
        return "the install of dispatchlab is older than its code"
    for each in needed:
        if (found := installed_version(each.name)) is None and each.name not in _DISPENSABLE:
            return f"{each.name} is not installed"
        if found is not None and not each.specifier.contains(found, prereleases=True):
            return f"{each.name} {found} is installed, but only {each.specifier} is supported"
    return None


def require_extra(extra: str, purpose: str) -> None:
    if problem := problem_with(extra):
        raise InputError(f'{problem}. {purpose} needs the extra `{extra}`: pip install ".[{extra}]"')


def require_wandb(purpose: str) -> None:
    if missing := [name for name in _DISPENSABLE if installed_version(name) is None]:
        raise InputError(f'{missing[0]} is not installed. {purpose} needs it: pip install ".[train]"')
