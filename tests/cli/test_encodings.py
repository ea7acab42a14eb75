"""Consoles whose encoding lacks a name, as on Windows or in a pipe."""

import sys
from io import BytesIO, TextIOWrapper

import pytest

from dispatchlab.cli import main
from tests.helpers import pack_row, write_rows


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("ascii", r"Z\xfcrich-\u6771\u4eac"), ("cp1252", r"Zürich-\u6771\u4eac"), ("utf-8", "Zürich-東京")],
)
@pytest.mark.parametrize("command", ["solve", "grade", "eval"])
def test_a_name_is_printed_as_far_as_the_console_allows(command, encoding, shown, tmp_path, monkeypatch):
    tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row("Zürich-東京")])
    answers = write_rows(tmp_path / "answers.jsonl", [{"id": "Zürich-東京", "vans": []}])
    flags = {
        "solve": [tasks, "--policy", "ffd", "-o", tmp_path / "solved.jsonl"],
        "grade": [tasks, answers],
        "eval": ["--tasks", tasks, "--policy", "ffd"],
    }
    console = TextIOWrapper(BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    with pytest.raises(SystemExit, match="0"):
        main([command, "pack_route", *map(str, flags[command])])
    assert shown in console.buffer.getvalue().decode(encoding)
