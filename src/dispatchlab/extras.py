"""Checking an optional part of the install, without importing any of it."""

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from dispatchlab.errors import InputError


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
        if (found := installed_version(each.name)) is None:
            return f"{each.name} is not installed"
        if not each.specifier.contains(found, prereleases=True):
            return f"{each.name} {found} is installed, but only {each.specifier} is supported"
    return None


def require_extra(extra: str, purpose: str) -> None:
    if problem := problem_with(extra):
        raise InputError(f'{problem}. {purpose} needs the extra `{extra}`: pip install ".[{extra}]"')
