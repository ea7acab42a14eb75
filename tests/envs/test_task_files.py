import json

import pytest

from dispatchlab.envs.task_files import load_answers, load_tasks
from dispatchlab.errors import InputError
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, write_rows

ROW = json.dumps(pack_row())


def test_a_file_saved_on_windows_gives_the_same_tasks(tmp_path):
    (tmp_path / "clean.jsonl").write_text(ROW)
    (tmp_path / "windows.jsonl").write_bytes(f"\ufeff\r\n{ROW}\r\n\r\n".encode())
    clean, windows = (
        load_tasks(PACK_ROUTE, str(tmp_path / f"{name}.jsonl")) for name in ("clean", "windows")
    )
    assert clean == windows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no tasks"),
        (ROW.encode("utf-16"), "not UTF-8"),
        (f"{ROW}\n{ROW[:50]}".encode(), "row 2.*not valid JSON"),
        (f"{ROW}\n\n{ROW}".encode(), "row 3: the id 'day' is used twice"),
        (b"[1]", "row 1.*dictionary"),
        (json.dumps(pack_row(vans="two")).encode(), "row 1.*instance.vans.*integer.*'two'"),
    ],
)
def test_a_bad_file_is_refused_with_its_row_and_cause(tmp_path, content, message):
    (tmp_path / "tasks.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=f"tasks.jsonl.*{message}"):
        load_tasks(PACK_ROUTE, str(tmp_path / "tasks.jsonl"))


def test_another_environments_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="as a shipment task: unknown key 'instance'"):
        load_tasks(SHIPMENT, str(write_rows(tmp_path / "tasks.jsonl", [pack_row()])))


def test_a_missing_file_is_not_looked_for_on_the_hub():
    with pytest.raises(InputError, match="No such file"):
        load_tasks(PACK_ROUTE, "data/tasks.jsonl")


def test_a_data_set_is_read_by_config_and_split(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write_rows(tmp_path / "a.jsonl", [pack_row("one"), pack_row("two")])
    write_rows(tmp_path / "b.jsonl", [pack_row("three")])
    files = "[{split: train, path: a.jsonl}, {split: test, path: b.jsonl}]"
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n- {{config_name: v1, data_files: {files}}}\n---\n")
    assert [task.id for task in load_tasks(PACK_ROUTE, f"{tmp_path}:v1:train")] == ["one", "two"]
    assert [task.id for task in load_tasks(PACK_ROUTE, f"{tmp_path}:v1")] == ["three"]
    with pytest.raises(InputError, match="v2"):
        load_tasks(PACK_ROUTE, f"{tmp_path}:v2")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no answer for 'day'"),
        ([{"id": "night", "vans": []}], "row 1: no task has the id 'night'"),
        ([{"id": "day", "vans": []}] * 2, "row 2: 'day' is answered twice"),
        ([{"id": "day", "replies": "[]"}], "row 1: `replies` must be a list"),
        ([{"id": "day", "van": []}], "row 1: holds no `replies`"),
        ([{"id": "day", "vans": [], "mode": "fast"}], "row 1: unknown pack_route mode"),
        ([[]], "row 1: an answer must be an object"),
    ],
)
def test_bad_answers_are_refused(tmp_path, rows, message):
    task = PACK_ROUTE.task_type.model_validate(pack_row())
    with pytest.raises(InputError, match=message):
        load_answers(write_rows(tmp_path / "answers.jsonl", rows), PACK_ROUTE, [task], "one_shot")
