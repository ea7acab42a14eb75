import json
import tracemalloc
from math import nan
from random import Random

import datasets
import pytest

from dispatchlab.envs import play
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.sources.amazon import amazon_jobs
from dispatchlab.envs.pack_route.sources.synthetic import synthetic_route
from dispatchlab.envs.task_files import load_tasks, save_tasks
from dispatchlab.errors import InputError
from tests.helpers import PACK_ROUTE, pack_problems


@pytest.mark.parametrize(
    ("tier", "count", "stops", "vans"),
    [
        ("easy", 12, range(5, 8), {2}),
        ("medium", 6, range(10, 15), {3}),
        ("hard", 1, (20, 25, 30, 40), {3, 4}),
    ],
)
def test_a_task_has_its_tiers_size_a_true_key_and_baselines_that_clearly_lose(tier, count, stops, vans):
    problems = pack_problems(tier, count)
    for task in (problem.task for problem in problems):
        instance, key = task.instance, task.reference
        assert len(instance.stops) in stops and instance.vans in vans
        assert f"-spread-n{len(instance.stops)}-k{instance.vans}-t0." in task.id
        assert instance.volume_dl <= 0.95 * instance.vans * instance.capacity_dl
        assert key.lower_bound_s <= key.optimum_s
        for name, plan in key.plans.items():
            found = inspect(instance, plan or ())
            assert (found.cost_s if found.valid else None) == getattr(key, f"{name}_s")
    scores = {
        name: [each.facts.outcome.score for each in play(problems, PACK_ROUTE.policies[name])]
        for name in ("reference", "ffd", "stop_aware")
    }
    assert min(scores["reference"]) == 1
    assert max(*scores["ffd"], *scores["stop_aware"]) <= 0.9


def test_workers_write_the_same_bytes_as_one_process(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("dispatchlab.parallel._SECONDS_ALONE", 0)
    cli("tasks", "pack_route", "--split", "val", "--count", 12, "-o", tmp_path / "workers.jsonl")
    save_tasks(tmp_path / "alone.jsonl", PACK_ROUTE, [each.task for each in pack_problems("easy", 12)], "val")
    assert (tmp_path / "workers.jsonl").read_bytes() == (tmp_path / "alone.jsonl").read_bytes()


def test_rows_load_with_datasets_and_come_back_from_the_published_layout(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    tasks, folder = [problem.task for problem in pack_problems("easy", 12)], tmp_path / "pack-route-tasks"
    save_tasks(tmp_path / "rows.jsonl", PACK_ROUTE, tasks, "val")
    datasets.load_dataset("json", data_files=str(tmp_path / "rows.jsonl"))["train"].to_parquet(
        folder / "v1/train.parquet"
    )
    (folder / "README.md").write_text("---\nconfigs:\n- {config_name: v1, data_dir: v1}\n---\n")
    assert load_tasks(PACK_ROUTE, f"{folder}:v1:train") == tasks


def write_challenge(folder, prefix="", routes=10, padding=0):
    """Made-up routes in the challenge's layout, with its quirks. `padding` routes stand only in the times."""
    files = {"route_data": {}, "package_data": {}, "travel_times": {}}
    filler = {f"S{a}": {f"S{b}": 1.5 for b in range(60)} for a in range(60)}
    files["travel_times"] |= {f"RouteID_unused{number}": filler for number in range(padding)}
    for number in range(routes):
        route, key = synthetic_route(25, Random(number)), f"RouteID_{number:08}-abcd"
        codes = [f"C{node}" for node in range(26)]
        stops = {
            code: {"lat": 1.0, "lng": 2.0, "type": "Dropoff" if code != "C0" else "Station", "zone_id": nan}
            for code in codes[::-1]
        }
        files["route_data"][key] = {"station_code": "DLA3", "date_YYYY_MM_DD": "2018-07-27", "stops": stops}
        files["package_data"][key] = {"C0": {}} | {
            code: {
                f"Package{n}": {
                    "time_window": nan,
                    "dimensions": {"depth_cm": 10, "height_cm": 10, "width_cm": dl},
                }
                for n, dl in enumerate([*volumes, 0.01])
            }
            for code, volumes in zip(codes[1:], route.parcels_dl, strict=True)
        }
        rows = zip(codes, route.travel_s, strict=True)
        files["travel_times"][key] = {a: dict(zip(codes, map(float, row), strict=True)) for a, row in rows}
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{prefix}{name}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("prefix", ["", "new_", "eval_"])
def test_the_challenges_files_are_read_with_their_quirks(tmp_path, prefix):
    (task,) = (job() for job in amazon_jobs(write_challenge(tmp_path, prefix), "easy", "test", 1, 0))
    assert min(task.instance.travel_s[0][1:]) > 200  # the depot was found at the end of the list
    assert task.instance.volumes().count(1) >= len(task.instance.stops)  # volumes that round to 0
    assert len(task.meta["lat"]) == len(task.instance.travel_s)
    assert "CC BY-NC" in PACK_ROUTE.notice(task)


def test_no_route_is_in_two_splits(tmp_path):
    folder = write_challenge(tmp_path)
    routes = [
        {job.args[0].token for job in amazon_jobs(folder, "easy", split, 20, 0)}
        for split in ("train", "val", "test")
    ]
    assert [*map(len, routes), len(set.union(*routes))] == [8, 1, 1, 10]


def test_memory_does_not_grow_with_the_times_file(tmp_path):
    def peak(padding):
        folder = write_challenge(tmp_path / str(padding), padding=padding)
        tracemalloc.start()
        assert len(list(amazon_jobs(folder, "easy", "test", 1, 0))) == 1
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100) < 1.2 * peak(5)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("route_data", "Station", "Dropoff", "lacks a stop of type Station"),
        ("package_data", "}", "", "package_data.json: not the challenge's JSON"),
        ("travel_times", "RouteID_", "Other_", "has no times for RouteID_"),
        ("travel_times", '"C3"', '"C99"', "lacks a time"),
        ("travel_times", "}", "", "can't be read as JSON"),
    ],
)
def test_damaged_files_are_refused(tmp_path, name, old, new, message):
    path = write_challenge(tmp_path) / f"{name}.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        list(amazon_jobs(tmp_path, "easy", "test", 1, 0))
