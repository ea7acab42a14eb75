import json

import pytest

from dispatchlab.envs.pack_route.rules import floor_cost, inspect
from dispatchlab.envs.pack_route.solvers.baselines import ffd
from dispatchlab.envs.task_files import load_tasks
from tests.helpers import PACK_ROUTE, read_rows, write_rows

pytestmark = pytest.mark.realdata

KNOWN_GRADES = {
    "ffd": [0.5529, 0.3798, 0.5643, 0.3159, 0.3980, 0.6678, 0.6271, 0.4380, 0.3813, 0.3841],
    "stop_aware_best": [0.7342, 0.6720, 0.7210, 0.4827, 0.7355, 0.7672, 0.8609, 0.6518, 0.6550, 0.6831],
    "optimum": [1] * 10,
}


@pytest.mark.parametrize("plan", KNOWN_GRADES)
def test_grade_reproduces_the_published_grades_and_costs(cli, real_data, tmp_path, plan):
    tasks = real_data / "pack_route/v0-test.jsonl"
    rows = read_rows(tasks)
    answers = [{"id": row["id"], "vans": row["reference"]["plans"][plan]} for row in rows]
    result = cli("grade", "pack_route", tasks, write_rows(tmp_path / "answers.jsonl", answers), "--json")
    episodes = json.loads(result.out)["episodes"]
    assert [round(each["score"], 4) for each in episodes] == KNOWN_GRADES[plan]
    assert [each["metrics"]["cost_s"] for each in episodes] == [row["reference"][f"{plan}_s"] for row in rows]
    assert "CC BY-NC 4.0" in result.err


@pytest.mark.parametrize(("name", "count"), [("v1-train-sample", 1), ("v1-test-sample", 5)])
def test_v1_rows_can_be_played(cli, real_data, name, count):
    result = cli(
        "eval",
        "pack_route",
        "--tasks",
        real_data / f"pack_route/{name}.jsonl",
        "--policy",
        "random",
        "--json",
    )
    assert len(json.loads(result.out)["episodes"]) == count


@pytest.mark.slow
def test_the_published_tasks_train(cli, real_data, tiny_dir, tmp_path):
    arguments = [
        "--curriculum",
        "pack_route",
        "--tasks",
        real_data / "pack_route/v0-test.jsonl",
        "--phase",
        1,
    ]
    assert cli("train", *arguments, "--max-steps", 2, "--model", tiny_dir, "--output-dir", tmp_path).code == 0
    assert len(read_rows(tmp_path / "phase1/metrics.jsonl")) == 2
    assert len(read_rows(tmp_path / "phase1/transcripts.jsonl")) == 2


@pytest.mark.parametrize("name", ["v0-test", "v1-train-sample", "v1-test-sample"])
@pytest.mark.slow
def test_without_the_keys_solve_matches_every_optimum_and_best_known_cost(cli, real_data, tmp_path, name):
    tasks = real_data / f"pack_route/{name}.jsonl"
    rows = read_rows(tasks)
    keyless = write_rows(
        tmp_path / "tasks.jsonl", [{"id": row["id"], "instance": row["instance"]} for row in rows]
    )
    cli("solve", "pack_route", keyless, "-o", tmp_path / "answers.jsonl")
    report = json.loads(cli("grade", "pack_route", tasks, tmp_path / "answers.jsonl", "--json").out)
    gaps = [
        each["metrics"]["cost_s"] - row["reference"]["optimum_s"]
        for each, row in zip(report["episodes"], rows, strict=True)
    ]
    assert max(gaps) <= 0
    assert name != "v0-test" or min(gaps) == 0


@pytest.mark.parametrize("name", ["v0-test", "v1-train-sample", "v1-test-sample"])
def test_floors_and_ffd_costs_equal_the_published_ones(real_data, name):
    for task in load_tasks(PACK_ROUTE, str(real_data / f"pack_route/{name}.jsonl")):
        plan = ffd(task.instance)
        assert floor_cost(task.instance) == task.reference.floor_s
        assert (plan and inspect(task.instance, plan).cost_s) == task.reference.ffd_s


def test_the_challenges_own_files_give_tasks(cli, real_data, tmp_path):
    result = cli(
        "tasks", "pack_route", "--from-amazon", real_data / "amazon", "--count", 8, "-o", tmp_path / "t.jsonl"
    )
    assert "CC BY-NC 4.0" in result.err
    assert len({task.family for task in load_tasks(PACK_ROUTE, str(tmp_path / "t.jsonl"))}) == 8
