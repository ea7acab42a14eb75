"""What a `train` command asks for."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatchlab.errors import InputError


@dataclass(frozen=True)
class Request:
    curriculum: str
    profile: str
    """Each is a shipped name or a file."""
    overrides: Sequence[str] = ()
    phase: str = "all"
    tasks: str | None = None
    eval_tasks: str | None = None
    output_dir: Path | None = None
    max_steps: int | None = None
    init_from: str | None = None
    restart: bool = False

    def __post_init__(self) -> None:
        if self.max_steps is not None and self.max_steps < 1:
            raise InputError(f"max_steps must be at least 1, not {self.max_steps}")


def as_overrides(settings: Mapping[str, Any] | Sequence[str] | None, **flags: object) -> list[str]:
    """As `--set` takes them, followed by the flags that stand for a key."""
    if isinstance(settings, Mapping):
        settings = [_as_override(key, value) for key, value in settings.items()]
    elif isinstance(settings, str):
        settings = [settings]
    return [
        *(settings or ()),
        *(_as_override(key, value) for key, value in flags.items() if value is not None),
    ]


def _as_override(key: str, value: object) -> str:
    def as_text(path: object) -> str:
        if not isinstance(path, Path):
            raise InputError(f"{key}: {path!r} can't be a setting; name a function as FILE.py:FUNCTION")
        return str(path)

    return f"{key}={json.dumps(value, default=as_text, ensure_ascii=False)}"
