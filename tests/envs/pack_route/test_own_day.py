import json

import pytest

from tests.helpers import read_rows

PARCELS = "id,stop,volume_l\nBox 1,Café Nord,120.5\nBox 2,Dock 4,300\nBox 3,Mill,200\n"
TIMES = (
    ",Hub,Café Nord,Dock 4,Mill\nHub,0,600,700,800\n"
    "Café Nord,610,0,50,90\nDock 4,1710,60,0,70\nMill,810,95,75,0\n"
)


@pytest.fixture
def day(cli, tmp_path):
    def make(parcels=PARCELS, times=TIMES, vans=2, capacity=400):
        (tmp_path / "parcels.csv").write_bytes(parcels.encode())
        (tmp_path / "times.csv").write_bytes(times.encode())
        files = [
            "--parcels",
            tmp_path / "parcels.csv",
            "--times",
            tmp_path / "times.csv",
            "-o",
            tmp_path / "day.jsonl",
        ]
        result = cli("tasks", "pack_route", *files, "--vans", vans, "--capacity-l", capacity)
        return result, read_rows(tmp_path / "day.jsonl")[0] if result.code == 0 else None

    return make


def test_a_day_is_solved_proved_and_graded_under_the_users_names(day, cli, tmp_path):
    day()
    files = [tmp_path / "day.jsonl", tmp_path / "plan.jsonl"]
    printed = cli("solve", "pack_route", files[0], "-o", files[1], "--prove").out
    assert "day: 3910 s" in printed and "optimality: proven" in printed
    assert "320.5 of 400 l, 1500 s: Hub > Café Nord > Mill > Hub" in printed
    assert json.loads(cli("grade", "pack_route", *files, "--json").out)["score"] == 1
    assert "day: 3910 s" in cli("solve", "pack_route", files[0], "-o", files[1], "--time-limit", 0.05).out


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n,,,\n"),
        lambda text: f"Deliveries, Monday, north\n\n{text}",
        lambda text: text.replace(",", " , ").replace("\n", ",,\n"),
        lambda text: "," + text.replace("\n", "\n,"),
        lambda text: text.replace("id,stop,volume_l", "ID,Stop,Volume (L)").replace("3,Mill", "3,MILL"),
        lambda text: text.replace("Hub,0,", "Hub,,").replace(",75,0", ",75,-"),
    ],
    ids=["semicolons", "tabs", "windows", "empty rows", "title", "padding", "margin", "case", "diagonal"],
)
def test_files_as_spreadsheets_save_them_give_the_same_task(day, save):
    _, clean = day()
    assert day(save(PARCELS), save(TIMES))[1] == clean


def with_columns(headings, cells):
    header, *rows = PARCELS.splitlines()
    return "\n".join([f"{header},{headings}", *(f"{row},{cells}" for row in rows)])


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("deadline", "Friday"),
        ("service", "24h"),
        ("qty", "3 boxes"),
        ("volume_m3", "1"),
        ("name,Name", "a,b"),
    ],
)
def test_a_further_column_that_cannot_be_read_is_named_and_left_out(day, headings, cells):
    result, task = day(with_columns(headings, cells))
    assert task == day()[1]
    assert "LEFT OUT" in result.err and f"not used: {headings.split(',')[0]}" in result.err


def test_a_quantity_counts_though_another_column_is_left_out(day):
    parcels = with_columns("qty,slot", "2,AM")
    assert len(day(parcels, vans=4)[1]["instance"]["parcels"]) == 6
    assert "the fleet is too small" in day(parcels)[0].err


def test_rounding_never_overloads_a_van_and_is_told(day):
    result, task = day(PARCELS.replace("120.5", "120.51"), capacity=400.09)
    assert (task["instance"]["parcels"][0]["volume_dl"], task["instance"]["capacity_dl"]) == (1206, 4000)
    assert "rounded up to 0.1 l" in result.err and "rounded down to 400 l" in result.err


def test_a_stop_without_parcels_is_left_out_with_its_times(day):
    result, task = day(PARCELS.replace("Dock 4", "Mill"))
    assert task["instance"]["travel_s"] == [[0, 600, 800], [610, 0, 90], [810, 95, 0]]
    assert "left out: Dock 4" in result.err


HUGE = "\n".join(",".join([name, *(f"S{n}" for n in range(502))]) for name in ("", "S0"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"capacity": 299.9}, "line 3: parcel 'Box 2' (300 l) is larger than a van"),
        ({"vans": 1}, "the fleet is too small"),
        ({"capacity": 315}, "can't be packed"),
        ({"capacity": "nan"}, "--capacity-l"),
        (
            {"parcels": PARCELS.replace("Mill", "Mil")},
            "line 4: parcel 'Box 3': unknown stop 'Mil'; did you mean 'Mill'",
        ),
        ({"parcels": PARCELS.replace("Mill", "Hub")}, "that stop is the depot"),
        ({"parcels": PARCELS.replace("Box 3", "Box 1")}, "'Box 1' is listed twice"),
        ({"parcels": PARCELS.replace("120.5", "120,5")}, "line 2: has more cells than the header"),
        ({"parcels": PARCELS.replace("300", "0")}, "must be above 0"),
        ({"parcels": PARCELS.replace("volume_l", "weight")}, "has no column for volume_l"),
        ({"times": TIMES.rpartition("Mill,")[0]}, "is not square"),
        ({"times": TIMES.replace(",90", ",90,5")}, "line 3: is not square"),
        ({"times": TIMES.replace(",50", ",-50")}, "from 'Café Nord' to 'Dock 4' is negative"),
        ({"times": TIMES.replace(",50", ",")}, "from 'Café Nord' to 'Dock 4' is missing"),
        ({"times": TIMES.replace(",50", ",1e30")}, "is too large"),
        ({"times": TIMES.replace(",50", ",nan")}, "not a plain number"),
        ({"times": TIMES.replace(",", ";").replace("1710", "1.710")}, "could be thousands or a decimal"),
        ({"parcels": PARCELS.replace("Box 2", '"Box 2')}, "line 3: not CSV"),
        ({"times": TIMES.replace("\nHub", "\nHb")}, "the first column is 'Hub' and the first row 'Hb'"),
        ({"vans": 999}, "--vans is 999"),
        ({"times": HUGE}, "has 501 stops, and the limit is 500"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_its_cause(day, tmp_path, changes, message):
    result, _ = day(**changes)
    assert (result.code, (tmp_path / "day.jsonl").exists()) == (2, False)
    assert message in result.err
