"""Reading and writing the files that users hand over and keep."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from platformdirs import user_cache_path
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from dispatchlab.errors import InputError, first_problem, unknown

Model = TypeVar("Model", bound=BaseModel)


class Record(BaseModel):
    """Immutable data that people write by hand, so a misspelt key is an error and not a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls: type[Self], data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                cls._check_extra_key(str(key), data[key])
        return data

    @classmethod
    def _check_extra_key(cls, key: str, value: Any) -> None:
        """A record whose keys are partly the user's own lets those through here."""
        raise ValueError(unknown("key", key, cls.model_fields))


def plain_text(also_barred: str = "") -> AfterValidator:
    """For a name that goes into prompts and terminals."""

    def check(text: str) -> str:
        if found := re.search(f"[\\x00-\\x1f\\x7f{also_barred}]", text):
            raise ValueError(f"{text!r:.60} holds {found[0]!r}, which a name may not")
        return text

    return AfterValidator(check)


def validate(model: type[Model], data: Any, place: str) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{place}: {first_problem(error)}") from error


def cache_folder() -> Path:
    return Path(os.environ.get("DISPATCHLAB_CACHE") or user_cache_path("dispatchlab"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error})") from error


def parse_yaml(text: str, place: str) -> Any:
    # YAML 1.2, unlike PyYAML's 1.1, reads 5e-5 as a number and refuses a repeated key.
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{place}{line}: not valid YAML: {getattr(error, 'problem', error)}") from error


def parse_yaml_mapping(text: str, place: str, what: str) -> dict[str, Any]:
    if not isinstance(data := parse_yaml(text, place), dict):
        raise InputError(f"{place}: {what} must be a YAML mapping of keys to values")
    return data


def read_jsonl(path: Path) -> Iterator[tuple[str, Any]]:
    """Each row, after the place to name in a message about it."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            place = f"{path}, row {number}"
            yield place, parse_json(line, f"{place} (each row must stand on one line)")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Write all of `content`, or leave the file as it was."""
    draft = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        if path.exists() and not path.is_file():  # a pipe or device must not be replaced
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise InputError(f"{path}: can't be written: {error.strerror}") from error


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))
