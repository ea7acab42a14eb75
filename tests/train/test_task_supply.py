import pytest

from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.errors import InputError
from dispatchlab.stage import WARM_START, Stage
from dispatchlab.train.planning.task_supply import TaskSupply
from tests.helpers import PHASES, pack_row, write_rows


def supply(curriculum, tasks=None, eval_tasks=None):
    return TaskSupply(
        load_curriculum(curriculum), load_profile("cpu"), tasks and str(tasks), eval_tasks and str(eval_tasks)
    )


def test_a_mix_is_interleaved():
    stream = supply("shipment_first_fit").stream(Stage.phase(3))
    assert [stream[index].task.id.split("-")[1] for index in range(4)] == ["easy", "medium"] * 2


def test_no_stage_repeats_a_task_or_sees_val():
    tasks = supply("shipment")
    ids = [tasks.stream(stage)[index].task.id for stage in (WARM_START, *PHASES) for index in range(4)]
    ids += [problem.task.id for problems in tasks.val().values() for problem in problems]
    assert len(set(ids)) == len(ids)


def test_rows_are_held_out_by_route(tmp_path):
    rows = [pack_row(f"route{number % 5}-spread-s{number}") for number in range(10)]
    tasks = supply("pack_route", write_rows(tmp_path / "tasks.jsonl", rows))
    trained = {tasks.stream(Stage.phase(1))[index].task.id for index in range(8)}
    held_out = {problem.task.id for problem in tasks.val()["held out"]}
    assert (len(trained), len(held_out)) == (8, 2)
    assert {key[:6] for key in trained}.isdisjoint(key[:6] for key in held_out)


def test_eval_tasks_must_be_unseen(tmp_path):
    path = write_rows(tmp_path / "tasks.jsonl", [pack_row()])
    with pytest.raises(InputError, match="'day' is in --tasks too"):
        supply("pack_route", path, path)
    with pytest.raises(InputError, match="too few distinct tasks"):
        supply("pack_route", path)


def test_solved_tasks_come_from_the_cache_and_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("DISPATCHLAB_CACHE", str(tmp_path))
    stream = supply("pack_route").stream(Stage.phase(1))
    first = stream[0].task
    (entry,) = tmp_path.glob("pack_route-*/*.json")
    entry.write_text("{")
    assert stream[0].task == first
    monkeypatch.setattr(type(stream[0].environment), "generate", lambda *_: pytest.fail("solved again"))
    assert stream[0].task == first
