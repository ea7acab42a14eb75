import json

import pytest

from benchmarks.pack_route_public import checked_cost
from dispatchlab.envs.task_files import load_tasks
from tests.helpers import PACK_ROUTE

CVRP = """\
NAME : tiny-k1
TYPE : CVRP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
CAPACITY : 10
NODE_COORD_SECTION
1 0 0
2 2 2
3 3 4
4 -7 1
DEMAND_SECTION
1 0
2 4
3 6
4 7
DEPOT_SECTION
1
-1
EOF
"""
SOLOMON = """\
TINY

VEHICLE
NUMBER     CAPACITY
  2         20

CUSTOMER
CUST NO.  XCOORD.   YCOORD.    DEMAND   READY TIME  DUE DATE   SERVICE   TIME

    0      0         0          0          0       100          0
    1      2         2          4         30        40          5
    2      3         4          6          0        10          5
    3      7         1          7         15        20          5
"""


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(("name", "text", "cost"), [("a.vrp", CVRP, "24"), ("a.txt", SOLOMON, "17.8")])
def test_each_set_has_its_own_rounding_and_a_solution_is_written_and_graded(cli, saved, name, text, cost):
    instance = saved(name, "\ufeff" + text.replace("\n", "\r\n"))
    solution = instance.with_name("ours.sol")
    assert cli("solve", "pack_route", instance, "-o", solution).out.startswith(f"a: {cost}\n")
    assert solution.read_text().endswith(f"\nCost {cost}\n") and checked_cost(instance, solution) == float(
        cost
    )
    assert "score 1.0000" in cli("grade", "pack_route", instance, solution).out


def test_eval_reports_the_gap_to_the_solution_beside_the_file(cli, saved):
    saved("a.sol", "Route #1: 1\nRoute #2: 2\nRoute #3: 3\nCost 30\n")
    command = [
        "eval",
        "pack_route",
        "--tasks",
        saved("a.vrp", CVRP),
        "--policy",
        "reference",
        "--time-limit",
        0.05,
    ]
    assert "gap to the best known: -20.00%" in cli(*command).out
    assert json.loads(cli(*command, "--json").out)["episodes"][0]["metrics"]["gap"] == pytest.approx(-0.2)


@pytest.mark.parametrize(
    ("solution", "doubt"),
    [
        ("Route #1: 1 2 3\n", "is not used, since it is invalid"),
        ("Route #1: 9\n", "has the customer 9"),
        ("Route #1: 1 2\nRoute #2: 3\nCost 24.2\n", "states the cost 24.2"),
    ],
)
def test_a_doubtful_solution_is_told(cli, saved, solution, doubt):
    saved("a.sol", solution)
    assert doubt in cli("eval", "pack_route", "--tasks", saved("a.vrp", CVRP), "--policy", "nearest").err


def test_a_better_solution_is_never_overwritten(cli, saved):
    best = saved("a.sol", text := "Route #1: 1 2\nRoute #2: 3\nCost 24\n")
    result = cli("solve", "pack_route", saved("a.vrp", CVRP), "-o", best, "--policy", "random")
    assert result.code == 2 and "holds a better solution" in result.err and best.read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CVRP.replace("CAPACITY", "DISTANCE : 9\nCAPACITY"), "has DISTANCE, a rule that"),
        (CVRP.replace(": CVRP", ": OVRP"), "of the type OVRP"),
        (CVRP.replace("1\n-1", "1\n2\n-1"), "must have one depot"),
        (CVRP.replace("4 7\n", ""), "3 demands for 4 nodes"),
        (CVRP.replace("3 3 4", "3 x 4"), "nor a CVRPLIB or Solomon instance"),
        (SOLOMON.replace(" 40 ", " 40.5 "), "whole numbers"),
        (
            SOLOMON + "".join(f"{n} 1 1 1 0 9 0\n" for n in range(4, 502)),
            "501 customers, and the limit is 500",
        ),
        ("hello\n", "not JSONL, nor a CVRPLIB"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_is_not_understood_is_refused(cli, saved, tmp_path, text, message):
    result = cli("solve", "pack_route", saved("a.vrp", text), "-o", tmp_path / "a.sol")
    assert result.code == 2 and message in result.err


@pytest.mark.realdata
def test_the_public_solutions_are_valid_and_cost_what_they_state(real_data):
    instances = [path for path in (real_data / "vrplib").iterdir() if path.suffix in (".vrp", ".txt")]
    assert len(instances) == 7
    for path in instances:
        (task,), solution = load_tasks(PACK_ROUTE, str(path)), path.with_suffix(".sol")
        stated = solution.read_text().split()[-1]
        assert task.in_own_unit(task.reference.optimum_s) == stated == f"{checked_cost(path, solution):g}"
