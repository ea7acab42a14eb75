import json
from io import StringIO

import numpy as np
import pytest
from scipy.stats import ttest_rel

from dispatchlab.envs import get_environment
from dispatchlab.envs.pack_route.drawing import places
from tests.helpers import PACK_ROUTE, pack_row

POLICIES = ["--policy", "greedy", "--policy", "reference", "--policy", "idle"]


def test_policies_are_compared_by_tier_with_paired_intervals_and_can_be_graded_again(cli, tmp_path):
    out = cli(
        "eval", "courier", "--tier", "2,4", "--episodes", 16, *POLICIES, "--json", "-o", tmp_path / "e"
    ).out
    report = json.loads(out)
    greedy, reference, _ = ([e["score"] for e in each["episodes"]] for each in report["policies"].values())
    rows = {(each["tier"], each["policy"]): each for each in report["comparison"]}
    assert len(rows) == 9
    for tier, part in (("2", slice(0, None, 2)), ("4", slice(1, None, 2)), ("all", slice(None))):
        expected = ttest_rel(reference[part], greedy[part]).confidence_interval()
        assert rows[tier, "reference"]["difference"]["ci95"] == pytest.approx(np.clip(expected, -1, 1))
    again = cli("grade", "courier", tmp_path / "e/tasks.jsonl", tmp_path / "e/1-greedy.jsonl", "--json")
    assert json.loads(again.out)["episodes"] == report["episodes"]


def test_the_table_has_a_row_for_each_policy(cli):
    lines = cli("eval", "courier", "--tier", 1, "--episodes", 3, *POLICIES).out.splitlines()
    assert lines[3].split() == [
        "idle",
        "1",
        "3",
        "0.000",
        "0.000",
        "to",
        "0.000",
        "-1.000",
        "-1.000",
        "to",
        "-1.000",
    ]


def test_a_misspelt_policy_is_refused_before_any_plays(cli, tmp_path):
    result = cli("eval", "courier", "--tier", 1, *POLICIES, "--policy", "gredy", "-o", tmp_path / "e")
    assert (result.code, (tmp_path / "e").exists()) == (2, False)


@pytest.mark.parametrize("env", ["shipment", "pack_route", "courier"])
def test_solve_draws_the_answer(cli, tmp_path, env):
    cli("tasks", env, "--count", 1, "-o", tmp_path / "tasks.jsonl")
    for name in ("reference.svg", "idle.svg", "random.png"):
        flags = ["--policy", name[:-4], "--plot", tmp_path / name, "-o", tmp_path / "answers.jsonl"]
        assert cli("solve", env, tmp_path / "tasks.jsonl", *flags).code == 0
    assert (tmp_path / "reference.svg").read_text() != (tmp_path / "idle.svg").read_text()
    assert (tmp_path / "random.png").read_bytes().startswith(b"\x89PNG")


def test_stops_are_placed_by_lat_and_lng_or_else_by_their_travel_times():
    points = np.array([[900, 0], [0, 0], [300, 0], [0, 400], [300, 400]])
    times = np.linalg.norm(points[:, None] - points, axis=-1).round()
    row = pack_row(travel_s=times.tolist())
    stops = places(PACK_ROUTE.task_type(**row))[1:]
    assert np.linalg.norm(stops[:, None] - stops, axis=-1) == pytest.approx(times[1:, 1:], abs=1e-6)
    mapped = places(PACK_ROUTE.task_type(**row, meta={"lat": [60] * 5, "lng": [0, 2, 4, 6, 8]}))
    assert mapped[-1] == pytest.approx([4, 60])


def test_a_person_plays_and_sees_each_reward(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", StringIO("?\n"))
    hint = cli("play", "courier").out.split("> ")[1].strip()
    monkeypatch.setattr("sys.stdin", StringIO(f"{hint}\n"))
    assert cli("play", "courier").out.endswith(
        "score 1.000\nstructure 1.000\nrouting 1.000\nplan_grade 1.000\n"
    )
    monkeypatch.setattr("sys.stdin", StringIO('[{"action_type":"end_turn"},{"action_type":"end_turn"}]\n'))
    assert "penalty duplicate_end_turn x 1" in cli("play", "shipment", "--tier", "easy", "--named").out


@pytest.mark.parametrize("command", ["eval", "tasks"])
def test_the_help_names_the_tiers_that_all_leaves_out(cli, command):
    environment = get_environment("pack_route")
    *others, last = (tier for tier in environment.tiers if tier not in environment.tiers_in_all)
    assert f"leaves out {', '.join(others)} and {last}." in " ".join(cli(command, "--help").out.split())
