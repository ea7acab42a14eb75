import csv
import json

import pytest

from dispatchlab.envs.task_files import load_tasks
from tests.envs.courier.maps import COURIER, EXAMPLE_ANSWER

PARCEL = {"id": 0, "sr": 0, "sc": 1, "dr": 2, "dc": 3, "reward": 100, "deadline": 12}
ROW = {"datapointID": "a", "subtaskID": 1, "rows": 3, "cols": 4, "grid": "...#/..../...."}
ROW |= {"start_r": 0, "start_c": 0, "energy": 20, "energy_cap": 20, "max_steps": 30}
ROW |= {"packages": json.dumps([PARCEL]), "p_slide": 0, "p_wind": 0, "traffic_period": 4}
HEADER = ["datapointID", "subtaskID", "answer"]


def save(path, rows, **dialect):
    with path.open("w", encoding=dialect.pop("encoding", "utf-8"), newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def parcels(*changes):
    return json.dumps([PARCEL | each for each in changes])


@pytest.fixture
def grade(cli, tmp_path):
    def run(answers, *flags, scenarios=({},), **dialect):
        tasks = save(tmp_path / "test.csv", [ROW, *((ROW | each).values() for each in scenarios)])
        submission = save(tmp_path / "submission.csv", [HEADER, *answers], **dialect)
        return cli("grade", "courier", tasks, submission, *flags)

    return run


def test_the_contest_from_tasks_to_points(cli, tmp_path):
    cli("tasks", "courier", "--tier", "all", "--split", "all", "--count", 4, "-o", tmp_path)
    headers = {each.name: each.read_text().split("\n")[0] for each in tmp_path.iterdir()}
    solved = ",".join([*ROW, "target_actions", "oracle_score"])
    assert headers == {"train.csv": solved, "val.csv": solved, "test.csv": ",".join(ROW)}
    for policy, total in (("reference", "100.00"), ("idle", "0.00")):
        cli("solve", "courier", tmp_path / "test.csv", "--policy", policy, "-o", tmp_path / "submission.csv")
        out = cli("grade", "courier", tmp_path / "test.csv", tmp_path / "submission.csv").out
        assert out.endswith(f"total: {total} / 100\n")
    assert (tmp_path / "submission.csv").read_text().startswith(",".join(HEADER))


def test_points_are_each_subtasks_mean_times_its_worth(grade):
    scenarios = [{}, {"datapointID": "b"}, {"datapointID": "c", "subtaskID": 4}]
    answers = [("a", 1, EXAMPLE_ANSWER), ("b", 1, ""), ("c", 4, f"{EXAMPLE_ANSWER};")]
    points = json.loads(grade(answers, "--json", scenarios=scenarios).out)["points"]
    assert points == {"subtask 1": 10, "subtask 2": 0, "subtask 3": 0, "subtask 4": 30, "total": 40}


def test_rules_and_seeds_change_the_raw_score(grade, tmp_path):
    def raw(*flags):
        out = grade([("a", 1, EXAMPLE_ANSWER)], "--json", *flags, scenarios=[icy]).out
        return json.loads(out)["episodes"][0]["metrics"]["raw_score"]

    icy = {"grid": "...#/..../..S.", "p_slide": 0.5}
    (tmp_path / "rules.yaml").write_text("energy_bonus: 1\n")
    assert raw() == pytest.approx((96.5 + 91.5) / 2)
    assert raw("--seeds", 1) in (96.5, 91.5)
    assert raw("--rules", tmp_path / "rules.yaml") == pytest.approx(raw() + 13.5)


def test_bad_rules_are_named(grade, cli, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text("energy_bonsu: 1\n")
    assert "rules.yaml: unknown key 'energy_bonsu'; did you mean" in grade([], "--rules", rules).err
    assert "--seeds: seeds: Input should be greater" in grade([], "--seeds", 0).err
    assert "shipment has no rules" in cli("tasks", "shipment", "--rules", rules, "-o", tmp_path / "x").err


def test_a_spreadsheets_file_gives_the_same_tasks(tmp_path):
    row = ROW | {"p_slide": 0.25}
    clean = save(tmp_path / "clean.csv", [row, row.values()])
    rows = [["Scenarios"], [], map(str.upper, row), (row | {"p_slide": "0,25"}).values(), [""] * len(row)]
    saved = save(tmp_path / "saved.csv", rows, delimiter=";", encoding="utf-8-sig")
    assert load_tasks(COURIER, str(saved)) == load_tasks(COURIER, str(clean))


@pytest.mark.parametrize("dialect", [{}, {"quoting": csv.QUOTE_NONE, "escapechar": "\\"}])
def test_a_semicolon_submission_keeps_its_answers_whole(grade, dialect):
    answer = EXAMPLE_ANSWER.split(";") if dialect else [EXAMPLE_ANSWER]
    assert "1.0000  a" in grade([("a", 1, *answer)], delimiter=";", **dialect).out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"grid": "...#/.../...."}, "ragged: row 1 has 3 cells"),
        ({"grid": "...#/...."}, "has 2 rows"),
        ({"grid": "...#/..x./...."}, "unknown cell 'x'"),
        ({"start_r": 3}, "the start (3, 0) is off the 3 x 4 map"),
        ({"start_c": 3}, "the start (0, 3) is in a wall"),
        ({"packages": parcels({"dc": -1})}, "parcel 0's destination (2, -1) is off"),
        ({"packages": parcels({"sc": 3})}, "parcel 0's source (0, 3) is in a wall"),
        ({"packages": parcels({}, {})}, "two parcels have the same id"),
        ({"packages": "[{id: 0}]"}, "packages: not valid JSON"),
        ({"packages": parcels(*({"id": n} for n in range(11)))}, "at most 10"),
        ({"p_wind": 1.5}, "p_wind: Input should be less than or equal to 1"),
        ({"p_slide": ""}, "p_slide is missing"),
        ({"rows": 31}, "rows: Input should be less than or equal to 30"),
        ({"max_steps": 501}, "max_steps: Input should be less than or equal to 500"),
        ({"energy": 2.5}, "energy: Input should be a valid integer"),
        ({"datapointID": "=1+1"}, "as a formula does"),
        ({"datapointID": "a"}, "used twice"),
    ],
)
def test_a_bad_scenario_is_named_by_row_and_cause(grade, change, cause):
    result = grade([], scenarios=[{}, {"datapointID": "b"} | change])
    assert result.code == 2
    assert "test.csv, row 3" in result.err
    assert cause in result.err


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("right;pick", "upper case"),
        ("RIGHT PICK", "no spaces or commas"),
        ("RIGHT,PICK", "no spaces or commas"),
        ("RIGHT;;PICK", "action 2 is ''"),
        pytest.param("x" * 200_000, "the actions are", id="huge"),
    ],
)
def test_a_malformed_answer_scores_0_is_named_and_stops_no_other_row(grade, answer, cause):
    names = [f"row{n}" for n in range(30)]
    answers = [(name, 1, answer if name == "row7" else EXAMPLE_ANSWER) for name in names]
    result = grade(answers, scenarios=[{"datapointID": name} for name in names])
    assert result.out.startswith("0.0000  row7  (invalid: malformed answer: ")
    assert cause in result.out
    assert "subtask 1: 19.33 / 20" in result.out


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([], "no answer for 'a'"),
        ([("a", 1, ""), ("a", 1, "")], "row 3: 'a' is answered twice"),
        ([("z", 1, "")], "row 2: no task has the id 'z'"),
        ([("a", 2, "")], "row 2: subtaskID is 2, but the scenario's is 1"),
    ],
)
def test_a_submission_has_exactly_one_row_a_scenario(grade, answers, cause):
    result = grade(answers)
    assert (result.code, cause in result.err) == (2, True)


def test_a_models_text_never_reaches_a_submission(tmp_path):
    (task,) = load_tasks(COURIER, str(save(tmp_path / "test.csv", [ROW, ROW.values()])))
    COURIER.file_format.write_answers(tmp_path / "out.csv", [task], [{"replies": ["=A1"], "mode": "traced"}])
    assert (tmp_path / "out.csv").read_text().endswith("a,1,MALFORMED\n")


@pytest.mark.parametrize("broken", ['"RIGHT";"PICK"', '"RIGHT PICK', 'RIGHT"', "RIGHT,PICK,DOWN"])
def test_an_answer_that_breaks_the_csv_spoils_only_its_row(grade, cli, tmp_path, broken):
    grade([], scenarios=[{}, {"datapointID": "b"}])
    (tmp_path / "broken.csv").write_text(f"{','.join(HEADER)},note\na,1,{broken},x\nb,1,{EXAMPLE_ANSWER},y\n")
    lines = cli("grade", "courier", tmp_path / "test.csv", tmp_path / "broken.csv").out.splitlines()
    assert (lines[0][:29], lines[1]) == ("0.0000  a  (invalid: malforme", "1.0000  b")
