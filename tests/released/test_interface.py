"""A program written against the first release keeps working. `v1/interface.json` lists what it could use."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

from dispatchlab.cli import app

RELEASED = json.loads(Path(__file__).with_name("v1").joinpath("interface.json").read_text())


@pytest.mark.parametrize("module", RELEASED["python"])
def test_every_name_is_there_and_takes_its_arguments_in_their_order(module):
    for name, released in RELEASED["python"][module].items():
        found = import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
        if released is None:
            continue
        now = [each for each in inspect.signature(found).parameters.values() if each.kind != each.VAR_KEYWORD]
        assert [each.name for each in now if each.name in released] == released, name
        positional = [each.name for each in now if each.kind != each.KEYWORD_ONLY]
        assert positional[: len(released)] == released[: len(positional)], name
        assert all(each.default is not each.empty for each in now if each.name not in released), name


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_every_command_has_its_flags(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(RELEASED["commands"][command]) <= {flag for each in parameters for flag in each.opts}
