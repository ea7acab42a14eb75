"""Reading curricula and profiles from their files, and changing them with `--set`."""

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from dispatchlab.config.records import Curriculum, Phase, Profile
from dispatchlab.errors import InputError, unknown
from dispatchlab.files import parse_yaml, parse_yaml_mapping, read_text, validate
from dispatchlab.stage import Stage

RENAMED = {"shipment": "shipment_first_fit"}
"""Where a released curriculum went when another took its name."""
_KEYS_OF_CREDIT = {"credit", "critic", "states", "last_replies", "imitation", "imitate_choices"}
"""Whoever sets one of these means today's curriculum."""


def shipped(kind: str) -> list[str]:
    folder = files("dispatchlab.configs") / kind
    return sorted(
        entry.name.removesuffix(".yaml") for entry in folder.iterdir() if entry.name.endswith(".yaml")
    )


def load_curriculum(name_or_file: str, overrides: Sequence[str] = ()) -> Curriculum:
    if other := stand_in(name_or_file, overrides):
        return _load_curriculum(other, [f"name={name_or_file}", *overrides])
    return _load_curriculum(name_or_file, overrides)


def stand_in(name: str, overrides: Sequence[str]) -> str | None:
    """The curriculum that was released under this name, if only that one takes these overrides."""

    def takes(name: str) -> bool:
        try:
            _load_curriculum(name, overrides)
        except InputError:
            return False
        return True

    other, keys = RENAMED.get(name), {path[-1] for _, path, _ in _parse(overrides)}
    return (
        other if other and keys and not keys & _KEYS_OF_CREDIT and not takes(name) and takes(other) else None
    )


def _load_curriculum(name_or_file: str, overrides: Sequence[str]) -> Curriculum:
    data = _read("curricula", "curriculum", name_or_file)
    curriculum = _with_whole_paths(validate(Curriculum, data, name_or_file), Path(name_or_file).parent)
    return change_curriculum(curriculum, overrides)


def load_profile(name_or_file: str, overrides: Sequence[str] = ()) -> Profile:
    data = _read("profiles", "profile", name_or_file)
    return change_profile(validate(Profile, data, name_or_file), overrides)


def change_curriculum(curriculum: Curriculum, overrides: Sequence[str]) -> Curriculum:
    """Apply those of the `KEY=VALUE` overrides that belong to a curriculum."""
    for place, path, value in _parse(overrides):
        data = json.loads(curriculum.model_dump_json())
        if path[0] == "trainer":
            _assign(data, path, value, place)
            for stage in curriculum.phases:  # or a phase's own value would overrule the command line
                own = data[stage.name]["trainer"]
                data[stage.name]["trainer"] = {key: own[key] for key in own if path[1:] and key != path[1]}
        elif path[0] in Phase.model_fields:
            for stage in curriculum.phases:
                _assign(data, [stage.name, *path], value, place)
        elif path[0] == "phases":
            if path[1:]:
                raise InputError(f"{place}: name a phase by its number, as in phase1.steps")
            data = {key: data[key] for key in Curriculum.model_fields} | {"phases": value}
        elif path[0] in Curriculum.model_fields or Stage.named(path[0]):
            if path[1:] and path[0] not in data:
                raise InputError(f"{place}: the curriculum ends with {max(curriculum.phases)}")
            _assign(data, path, value, place)
        else:
            continue
        curriculum = _with_whole_paths(validate(Curriculum, data, place), Path())
    return curriculum


def change_profile(profile: Profile, overrides: Sequence[str]) -> Profile:
    """Apply those of the `KEY=VALUE` overrides that belong to a profile."""
    for place, path, value in _parse(overrides):
        if path[0] in Profile.model_fields and path[0] != "name":  # `name` is the curriculum's
            data = json.loads(profile.model_dump_json())
            _assign(data, path, value, place)
            profile = validate(Profile, data, place)
    return profile


def _read(folder: str, kind: str, name_or_file: str) -> dict[str, Any]:
    if name_or_file in shipped(folder):
        text = (files("dispatchlab.configs") / folder / f"{name_or_file}.yaml").read_text(encoding="utf-8")
    elif Path(name_or_file).suffix or Path(name_or_file).exists():
        text = read_text(Path(name_or_file))
    else:
        raise InputError(unknown(kind, name_or_file, shipped(folder)))
    return {"name": Path(name_or_file).stem} | parse_yaml_mapping(text, name_or_file, f"a {kind}")


def _with_whole_paths(curriculum: Curriculum, folder: Path) -> Curriculum:
    """The files that it names are found from `folder`, wherever a later step runs."""

    def whole(path: str) -> str:
        return str((folder / Path(path).expanduser()).resolve())

    data = curriculum.model_dump()
    if teacher := curriculum.warmstart.teacher_file:
        data["warmstart"]["teacher"] = whole(teacher)
    for stage, phase in curriculum.phases.items():
        for name, reward in phase.rewards.own.items():
            source, _, function = reward.function.rpartition(":")
            if source.endswith(".py"):
                data[stage.name]["rewards"][name]["function"] = f"{whole(source)}:{function}"
    return Curriculum.model_validate(data)


def _parse(overrides: Sequence[str]) -> Iterator[tuple[str, list[str], Any]]:
    """Each override's place for a message, the keys that lead to its setting, and its value."""
    known = dict.fromkeys([*Curriculum.model_fields, "phases", *Profile.model_fields, *Phase.model_fields])
    for override in overrides:
        place, (key, equals, text) = f"--set {override}", override.partition("=")
        if not equals:
            raise InputError(f"{place}: expected KEY=VALUE")
        path = key.strip().split(".")
        if path[0] not in known and not Stage.named(path[0]):
            raise InputError(f"{place}: {unknown('key', path[0], [*known, 'phase1'])}")
        yield place, path, _parse_value(path, text, place)


def _parse_value(path: list[str], text: str, place: str) -> Any:
    # As YAML, a sentence would lose what follows a #, and a colon or `{rules}` would make it a mapping.
    if path == ["system_prompt"] and text != "null" and not text[:1] == text[-1:] == '"':
        return text
    return parse_yaml(text, place)


def _assign(data: dict[str, Any], path: list[str], value: Any, place: str) -> None:
    for key in path[:-1]:
        if data.get(key) is None:
            data[key] = {}
        data = data[key]
        if not isinstance(data, dict):
            raise InputError(f"{place}: {key} has no keys; set it as a whole")
    data[path[-1]] = value
