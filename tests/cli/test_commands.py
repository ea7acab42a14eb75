import json

import pytest

from tests.helpers import pack_row, read_rows, write_rows


@pytest.fixture
def tasks(cli, tmp_path):
    assert (
        cli("tasks", "shipment", "--tier", "TASK-MEDIUM", "--count", 3, "-o", tmp_path / "tasks.jsonl").code
        == 0
    )
    return tmp_path / "tasks.jsonl"


@pytest.mark.parametrize("mode", ["turns", "one-shot"])
def test_solved_tasks_grade_1(cli, tasks, tmp_path, mode):
    cli("solve", "shipment", tasks, "-o", tmp_path / "answers.jsonl", "--mode", mode)
    report = json.loads(cli("grade", "shipment", tasks, tmp_path / "answers.jsonl", "--json").out)
    assert (report["score"], report["ci95"]) == (1, [1, 1])
    assert [each["id"] for each in report["episodes"]] == [row["id"] for row in read_rows(tasks)]


def test_when_the_replies_run_out_the_rest_is_played_idle(cli, tasks, tmp_path):
    answers = write_rows(
        tmp_path / "answers.jsonl", [{"id": row["id"], "replies": []} for row in read_rows(tasks)]
    )
    assert json.loads(cli("grade", "shipment", tasks, answers, "--json").out)["score"] == 0


def test_eval_plays_the_test_split_and_gives_a_t_interval(cli):
    from scipy.stats import ttest_1samp

    report = json.loads(
        cli("eval", "shipment", "--tier", "easy", "--policy", "random", "--episodes", 30, "--json").out
    )
    assert all("-test-" in each["id"] for each in report["episodes"])
    interval = ttest_1samp([each["score"] for each in report["episodes"]], 0).confidence_interval()
    assert report["ci95"] == pytest.approx(list(interval))


def test_a_named_scenario_is_one_task(cli):
    assert (
        "1.0000  shipment-hard-named"
        in cli("eval", "shipment", "--tier", "hard", "--named", "--policy", "reference").out
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "shipment", "--policy", "idle"], "either --tier"),
        (["eval", "shipment", "--tier", "easy", "--policy", "refrence"], "did you mean 'reference'"),
        (
            ["eval", "shipment", "--tier", "easy", "--policy", "idle", "--mode", "fast"],
            "unknown shipment mode",
        ),
        (["eval", "shipment", "--tier", "easy", "--policy", "model:no/such/model"], "model no/such/model"),
        (["tasks", "shipment", "--tier", "epic", "-o", "unwritten"], "unknown shipment tier"),
        (["tasks", "shipment", "--count", 0, "-o", "unwritten"], "--count"),
        (["tasks", "shipment", "--count", 1, "-o", f"{__file__}/x"], "can't be written"),
        (["solve", "shipment", "x" * 300, "-o", "unwritten"], "too long"),
        (["grade", "shipment", "missing.jsonl", "answers.jsonl"], "missing.jsonl: No such file"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, arguments, message):
    result = cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_answers_never_replace_their_tasks(cli, tasks):
    before = tasks.read_bytes()
    assert cli("solve", "shipment", tasks, "-o", tasks).code == 2
    assert tasks.read_bytes() == before


def test_grade_says_why_a_plan_is_invalid(cli, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row("a"), pack_row("b")])
    answers = write_rows(
        tmp_path / "answers.jsonl", [{"id": "a", "vans": [{"route": ["X"]}]}, {"id": "b", "vans": "x"}]
    )
    printed = cli("grade", "pack_route", tasks, answers).out
    assert "a  (invalid: van 1 visits the unknown stop 'X')" in printed
    assert "b  (invalid: no plan that can be read)" in printed


def test_an_id_cannot_act_on_the_terminal(cli, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row("\x1b[2J[red]")])
    assert "\\x1b[2J[red]" in cli("eval", "pack_route", "--tasks", tasks, "--policy", "idle").out
