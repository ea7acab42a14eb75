"""A user's own reward: any function of a transcript, named as `file.py:function` or `module:function`."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from importlib import import_module
from math import isfinite
from pathlib import Path
from types import ModuleType
from typing import Any, SupportsFloat

from pydantic import field_validator

from dispatchlab.envs.transcript import Transcript
from dispatchlab.errors import InputError, unknown
from dispatchlab.files import read_text
from dispatchlab.rewards.base import Reward

_loaded: dict[str, Callable[[Transcript], Any]] = {}


class OwnRewardError(Exception):
    """Its text follows the reward's name, which only the phase knows."""


class OwnReward(Reward):
    """It is data until it is loaded or called, so reading a config or a run folder runs none of its code."""

    function: str

    @field_validator("function")
    @classmethod
    def _names_a_function(cls, function: str) -> str:
        if not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", function):
            raise ValueError(f"expected FILE.py:FUNCTION or PACKAGE.MODULE:FUNCTION, not {function!r}")
        return function

    def load(self) -> None:
        """Import the function as it stands now. A later change to its file waits for the next call."""
        source, _, name = self.function.rpartition(":")
        module = _import(source)
        if not callable(function := getattr(module, name, None)):
            functions = [key for key, each in vars(module).items() if inspect.isfunction(each)]
            raise InputError(f"{source}: {unknown('function', name, functions)}")
        try:
            inspect.signature(function).bind("a transcript")
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.function}: must take one argument, the transcript ({error})") from error
        _loaded[self.function] = function

    def __call__(self, transcript: Transcript) -> float | None:
        if self.function not in _loaded:
            self.load()
        place = f"({self.function}) on the task {transcript.task_id}"
        try:
            value = _loaded[self.function](transcript)
        except (Exception, SystemExit) as error:
            raise OwnRewardError(f"{place} raised an error:\n{_users_traceback(error)}") from error
        if value is None:
            return None
        if not _is_finite_number(value):
            raise OwnRewardError(f"{place} returned {value!r:.80}; it must return a finite number or None")
        return float(value)


def _is_finite_number(value: object) -> bool:
    try:
        return isinstance(value, SupportsFloat) and not isinstance(value, str) and isfinite(value)
    except (TypeError, ValueError, OverflowError):  # such as an array of several numbers
        return False


def _import(source: str) -> ModuleType:
    text = read_text(Path(source)) if source.endswith(".py") else None
    try:
        return import_module(source) if text is None else _run_file(Path(source).resolve(), text)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise InputError(f"{source}: no such module is installed; name a file as FILE.py") from error
        raise InputError(f"{source}: can't be imported:\n{_users_traceback(error)}") from error


@lru_cache
def _run_file(path: Path, text: str) -> ModuleType:
    """Once for each version of the file, however many rewards it holds."""
    module = ModuleType(f"dispatchlab_reward_{sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up
    if str(path.parent) not in sys.path:  # it may import its neighbours, but they shadow no library
        sys.path.append(str(path.parent))
    exec(compile(text, path, "exec"), vars(module))
    return module


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
    return "".join(report.format()).rstrip()
