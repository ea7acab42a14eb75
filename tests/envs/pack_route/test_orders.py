"""From a user's tables to a route sheet."""

import csv
import json
from math import asin, cos, radians, sin, sqrt
from pathlib import Path

import pytest
from openpyxl import load_workbook

from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.solvers import known_plans, reference
from dispatchlab.envs.pack_route.task import PackRouteTask, Van
from tests.helpers import read_rows
from tests.test_docs import blocks

CASES = Path(__file__).with_name("day_cases")
DEPOT = "12.9716,77.5946"
ORDERS = """\
order_id,address,latitude,longitude,weight_kg,window_start,window_end,service_min
A1,1 Lake Road,12.95,77.60,40,09:00,11:00,10
A2,2 Hill Road,12.99,77.62,70,14:00,16:00,5
A3,3 Mill Road,13.01,77.55,20,,,5
"""
FLEET = "van,max_kg,shift_start,shift_end\nAce,100,08:00,17:00\nBike,30,08:00,12:00\n"


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def make(cli, tmp_path):
    """Each keyword is a flag. Text with a line break in it becomes a file."""

    def run(*more, **flags):
        arguments = []
        for flag, value in flags.items():
            if "\n" in str(value):
                (tmp_path / f"{flag}.csv").write_text(value, encoding="utf-8")
                value = tmp_path / f"{flag}.csv"
            if value is not None:
                arguments += [f"--{flag.replace('_', '-')}", value]
        result = cli("tasks", "pack_route", *arguments, *more, "-o", tmp_path / "day.jsonl")
        return result, read_rows(tmp_path / "day.jsonl")[0]["instance"] if result.code == 0 else None

    return run


@pytest.fixture
def day(make):
    return lambda *more, **flags: make(*more, **{"orders": ORDERS, "fleet": FLEET, "depot": DEPOT} | flags)


@pytest.fixture
def case(make):
    def run(parcels, times, *more):
        return make(
            *more, parcels=CASES / f"{parcels}.csv", times=CASES / f"{times}.csv", vans=3, capacity_l=3100
        )

    return run


@pytest.fixture
def solve(cli, tmp_path):
    return lambda name, *more: cli(
        "solve", "pack_route", tmp_path / "day.jsonl", "-o", tmp_path / name, *more
    )


def minutes(text):
    return int(text[:2]) * 60 + int(text[3:])


def minutes_between(a, b):
    (lat_a, lng_a), (lat_b, lng_b) = ([radians(float(each)) for each in point] for point in (a, b))
    chord = sin((lat_b - lat_a) / 2) ** 2 + cos(lat_a) * cos(lat_b) * sin((lng_b - lng_a) / 2) ** 2
    return 2 * 6371 * asin(sqrt(chord)) / 25 * 60


@pytest.mark.slow
def test_sixty_orders_as_csv_or_xlsx_give_one_sheet_that_breaks_no_window_load_or_shift(day, solve, tmp_path):
    for kind in ("csv", "xlsx"):
        result, _ = day(orders=CASES / f"orders.{kind}", fleet=CASES / "fleet.csv")
        assert "not used: type" in result.err and "straight lines at 25 km/h" in result.err
        solve(f"from-{kind}.csv")
    sheet = rows_of(tmp_path / "from-csv.csv")
    assert sheet == rows_of(tmp_path / "from-xlsx.csv")
    orders = {row["order_id"]: row for row in rows_of(CASES / "orders.csv")}
    assert sorted(row["stop"] for row in sheet if row["van"]) == sorted(orders)
    for van in rows_of(CASES / "fleet.csv"):
        calls = [(row, orders[row["stop"]]) for row in sheet if row["van"] == van["van"]]
        for load, limit in (("weight_kg", "max_kg"), ("volume_m3", "max_m3")):
            assert sum(float(order[load]) for _, order in calls) <= float(van[limit])
        now, place = minutes(van["shift_start"]), DEPOT.split(",")
        for row, order in calls:
            there = order["latitude"], order["longitude"]
            now = max(now + minutes_between(place, there), minutes(order["window_start"]))
            assert now <= minutes(order["window_end"]) and abs(minutes(row["start"]) - now) < 1.1
            now, place = now + int(order["service_min"]), there
            assert abs(minutes(row["departure"]) - now) < 1.1 and row["address"] == order["address"]
        assert now + minutes_between(place, DEPOT.split(",")) <= minutes(van["shift_end"])


def test_many_parcels_a_stop_beat_nearest_neighbour_and_are_not_solved_twice(
    case, solve, cli, tmp_path, monkeypatch
):
    case("bulk-parcels", "bulk-times")
    assert int(solve("best.jsonl").out.split()[1]) < 11_881
    solve("poor.jsonl", "--policy", "nearest")
    monkeypatch.setattr(reference, "solve", None)
    best, poor = (
        json.loads(cli("grade", "pack_route", tmp_path / "day.jsonl", tmp_path / name, "--json").out)["score"]
        for name in ("best.jsonl", "poor.jsonl")
    )
    assert best == 1 and 0.2 < poor < 0.9


def test_grade_solves_within_its_time_limit_unless_it_has_already_looked_as_long(
    day, solve, cli, tmp_path, monkeypatch
):
    day(speed_kmh=31)
    solve("plan.jsonl", "--policy", "insertion")
    limits, real = [], reference.solve
    monkeypatch.setattr(
        reference, "solve", lambda instance, limit: limits.append(limit) or real(instance, limit)
    )
    for limit in (0.05, 0.05, 0.02, 0.1):
        assert (
            cli(
                "grade", "pack_route", tmp_path / "day.jsonl", tmp_path / "plan.jsonl", "--time-limit", limit
            ).code
            == 0
        )
    assert limits == [0.05, 0.1]


def test_only_a_grade_with_a_time_limit_depends_on_earlier_searches_and_it_says_so(day, solve, cli, tmp_path):
    day(speed_kmh=32)
    solve("plan.jsonl")
    task = PackRouteTask.model_validate(read_rows(tmp_path / "day.jsonl")[0])
    shown = DayAliases(task.instance).instance
    poor = (Van(route=("S01",), van="V1"),)
    known_plans.keep(shown, poor, time_limit=60, seconds=60)
    assert reference.best_known(shown, 60) == poor != reference.solve(shown) == reference.best_known(shown)
    grade = ("grade", "pack_route", tmp_path / "day.jsonl", tmp_path / "plan.jsonl")
    assert "may not repeat" in cli(*grade, "--time-limit", 60).err
    assert "may not repeat" not in cli(*grade).err + solve("plan.jsonl", "--time-limit", 0.01).err


def test_times_in_hours_are_refused_until_their_unit_is_given(case):
    assert "would round to 0 seconds. What is their unit?" in case("parcels-one", "times-hours")[0].err
    assert case("parcels-one", "times-hours", "--time-unit", "h")[1]["travel_s"] == [[0, 612], [612, 0]]


def test_times_come_as_pairs(case):
    instance = case("parcels-four", "times-long")[1]
    assert instance["stops"] == ["Bakery", "Clinic", "Forge", "Garage"]
    assert (instance["travel_s"][0], instance["travel_s"][1][:3]) == ([0, 792, 864, 972, 1044], [828, 0, 72])


def test_the_depot_of_a_list_of_pairs_is_the_first_place_with_no_order(day):
    result, instance = day(
        times="from,to,min\nA1,A2,1\nA1,A3,2\nA2,A3,3\nA1,H,4\nA2,H,5\nA3,H,6\n", depot=None
    )
    assert instance["travel_s"][0] == [0, 240, 300, 360] and "The depot is taken to be H" in result.err


def test_a_column_of_words_is_not_taken_for_a_service_time(day):
    result, _ = day(orders="id,lat,lng,kg,service\nA1,12.9,77.6,1,express\n")
    assert result.code == 0 and "not used: service" in result.err


def test_thousands_and_durations_are_read(case):
    instance = case("parcels-thousands", "times-hms")[1]
    assert (instance["parcels"][0]["volume_dl"], instance["travel_s"]) == (12505, [[0, 600], [610, 0]])


def test_a_quantity_is_that_many_parcels_unless_it_is_left_out(case):
    result, instance = case("parcels-qty", "times")
    assert [parcel["volume_dl"] for parcel in instance["parcels"]] == [
        1205
    ] * 10 and "10 parcels" in result.err
    result, instance = case("parcels-qty", "times", "--column", "quantity=")
    assert len(instance["parcels"]) == 1 and "not used: quantity" in result.err


def test_a_missing_corner_cell_is_named(case):
    assert "the corner cell is missing" in case("parcels-one", "times-nocorner")[0].err


@pytest.mark.parametrize(
    "times",
    [
        "From,To,Minutes\nA1,Hub,10\nHub,A2,20\nA3,Hub,30\nA1,A2,1\nA1,A3,2\nA2,A3,3\n",
        "time (min),A1,Hub,A2,A3\nA1,0,10,1,2\nHub,10,0,20,30\nA2,1,20,0,3\nA3,2,30,3,0\n",
    ],
)
def test_the_header_names_the_unit_and_a_flag_the_depot(day, times):
    assert day(times=times, depot="hub")[1]["travel_s"][:2] == [[0, 600, 1200, 1800], [600, 0, 60, 120]]


@pytest.mark.parametrize(
    ("changes", "flags"),
    [
        (
            {
                "order_id": "Order No.",
                "latitude": "Lat",
                "weight_kg": "Weight (kg)",
                "window_start": "Earliest",
            },
            [],
        ),
        ({"weight_kg": "Weight [g]", ",40,": ",40000,", ",70,": ",70000,", ",20,": ",20000,"}, []),
        (
            {"weight_kg": "Gewicht", "window_end": "Bis"},
            ["--column", "weight_kg=Gewicht", "--column", "window_end=bis"],
        ),
        (
            {
                "09:00": "9 am",
                "14:00": "2:00 PM",
                "11:00": "2026-03-04 11:00:00",
                "16:00": "2026-03-04T16:00",
            },
            [],
        ),
        ({"window_start,window_end": "Slot", "00,11": "00-11", "00,16": "00 to 16", ",,,": ",,"}, []),
        ({"window_start": "Deliver from", "window_end": "Deliver to", "weight_kg": "Weight (kilos)"}, []),
        ({"09:00": "9.00am", "11:00,10": "11.00 a.m.,00:10:00"}, []),
        ({",40,": ",40.000000000000006,", "12.95": "1.295E+01"}, []),
        ({"\n": ",express\n", "service_min,express": "service_min,service"}, []),
    ],
)
def test_other_names_units_and_forms_give_the_same_day(day, changes, flags):
    orders = ORDERS
    for old, new in changes.items():
        orders = orders.replace(old, new)
    assert day(*flags, orders=orders)[1] == day()[1] is not None


def test_a_load_that_no_limit_bears_on_is_named(day):
    result, _ = day(fleet="van,max_m3,max_kg\nAce,1,100\n")
    assert "no volume, so the vans' limit on it is not kept" in result.err and "from 00:00 on" in result.err
    assert "not used: weight_kg" in day(fleet="van,shift\nAce,08:00-17:00\n")[0].err


def test_a_limit_that_was_not_found_and_a_shift_that_was_not_used_are_told(day):
    assert (
        "No limit on weight was found"
        in day(orders="id,lat,lng,kg,m3\n1,13,77.6,500,1\n", fleet="van,m3,Zuladung\nA,2,9\n")[0].err
    )
    assert "may carry ANY LOAD" in day(fleet="van,shift,Zuladung\nAce,8-17,100\n")[0].err
    assert "--shift was not used" in day(shift="9-noon")[0].err
    assert "No limit" not in day()[0].err


def test_a_window_that_may_mean_the_afternoon_or_the_next_night_gets_a_hint(day):
    orders = ORDERS.replace("14:00,16:00", "2:00,4:00")
    assert "write 16:00 for the afternoon." in day(orders=orders)[0].err
    night = "van,kg,shift\nOwl,200,22:00-30:00\n"
    assert "write 28:00 for the next day." in day(orders=orders, fleet=night)[0].err


def test_a_stop_that_is_too_much_for_the_fleet_gets_the_orders_that_fit(day, solve, tmp_path):
    day(orders="id,stop,lat,lng,kg\n" + "".join(f"{n},Mill,12.9,77.6,45\n" for n in "abc"))
    solve("sheet.csv")
    assert [row["van"] for row in rows_of(tmp_path / "sheet.csv")] == ["Ace", "Ace", ""]


def test_an_open_window_and_a_repeated_address_can_be_read_on_the_sheet_and_the_map(day, solve, tmp_path):
    day(
        orders=ORDERS.replace("09:00,11:00", "09:00,")
        .replace("13.01,77.55", "12.95,77.60")
        .replace("A3", "Total")
    )
    solve("sheet.csv", "--plot", tmp_path / "day.svg")
    assert {row["stop"]: row["window"] for row in rows_of(tmp_path / "sheet.csv")}["A1"] == "from 09:00"
    assert ">A1, Total<" in (tmp_path / "day.svg").read_text()


def test_a_place_is_a_stop_for_each_window_and_a_row_may_count_like_vans(day):
    orders = "id,stop,lat,lng,kg,window\n1,Mill,12.9,77.6,5,9:00-10:00\n2,mill,12.9,77.6,5,9:00-10:00\n"
    instance = day(orders=orders + "3,Mill,12.9,77.6,5,\n", fleet="van,kg,count\nAce,50,2\n", shift="8-17")[1]
    assert [parcel["stop"] for parcel in instance["parcels"]] == ["Mill (09:00-10:00)"] * 2 + ["Mill"]
    assert instance["fleet"][1] == {"id": "Ace/2", "capacity_g": 50_000, "shift_s": [28_800, 61_200]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (
            "A4,x,12.9,77.5,5,07:00,08:05,5",
            "its window closes at 08:05, and no van that can carry it gets there before 08:31",
        ),
        ("A4,x,12.9,77.5,5,16:55,18:00,5", "be back within its shift"),
        ("A4,x,12.9,77.5,101,,,5", "no van can carry A4 (101 kg)"),
        ("A4,x,13.3,77.9,95,,,5", "too little room left"),
    ],
)
def test_an_order_that_cannot_be_served_is_named_and_the_rest_is_planned(
    day, solve, cli, tmp_path, row, cause
):
    made, _ = day(orders=ORDERS.replace(",70,", ",50,") + row + "\n")
    assert (cause in made.err) is ("room left" not in cause)
    result = solve("sheet.csv")
    assert result.code == 0 and "1 of 4 stops are NOT SERVED" in result.out and cause in result.out
    *served, left = rows_of(tmp_path / "sheet.csv")
    assert len(served) == 3 and (left["van"], left["stop"]) == ("", "A4") and cause in left["note"]
    assert "score 1.0000" in cli("grade", "pack_route", tmp_path / "day.jsonl", tmp_path / "sheet.csv").out


def test_all_errors_of_all_files_come_at_once(day):
    orders = ORDERS.replace("12.95,77.60", "77.60,12.95").replace("14:00,16:00", "16:00,14:00")
    result, _ = day(
        orders=orders.replace(",20,", ",heavy,") + "A1,x,,77.6,1,9.30,,-5\n", fleet=FLEET.replace("30", "0")
    )
    assert result.code == 2
    for message in (
        "fleet.csv, line 3: max_kg must be above 0",
        "line 2: latitude and longitude look swapped",
        "line 3: the window ends before it starts (16:00 to 14:00)",
        "line 4: weight_kg is 'heavy'",
        "line 5: parcel 'A1' is listed twice",
        "line 5: latitude is missing",
        "line 5: window_start is '9.30', which is no time of day",
        "line 5: service_min must lie between",
    ):
        assert message in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"depot": "77.5946,12.9716"}, "in every row or in --depot"),
        ({"depot": "139.7,35.7"}, "look swapped"),
        ({"orders": ORDERS.replace("12.95,77.60", "0,0")}, "lies at 0, 0"),
        ({"orders": ORDERS.replace("weight_kg", "weight")}, "'weight' has no unit"),
        (
            {"orders": ORDERS.replace("09:00", "2026-03-04 09:00").replace("14:00", "2026-03-05 14:00")},
            "one day",
        ),
        ({"fleet": FLEET.replace("Bike", "Ace")}, "'Ace' is listed twice"),
        ({"fleet": "van,kg,count\nA,5,150\nB,5,150\n"}, "more than 200 vans"),
        ({"times": "from,to,s\nHub,A1,60\n"}, "has no column for time"),
        ({"times": "from,to,sec\nHub,A1,60\nHub,A2,60\nHub,A3,600\n"}, "has no time from 'A1' to 'A2'"),
        ({"times": ",Hub,A1\nHub,0,1:30\nA1,1:30,0\n"}, "could be minutes or hours"),
        ({"fleet": FLEET + "Total,130,,\n"}, "line 4: looks like a row of totals"),
        (
            {"orders": "stop,lat,lng,kg\nMill,12.9,77.6,1\nMill,13,77.6,1\n"},
            "other coordinates than in row 2",
        ),
        ({"depot": None}, "also needs --times (or --depot LAT,LNG)"),
        ({"vans": 2}, "choose one of --fleet and --vans"),
        ({"speed_kmh": "nan"}, "--speed-kmh must lie"),
        ({"shift": "22:00-06:00"}, "ends before it starts; if it ends on the next day, write 30:00"),
        ({"shift": "9-5"}, "ends before it starts; if it ends after noon, write 17:00"),
        ({"orders": ORDERS.replace(",40,", ",=4*10,")}, "is the formula '=4*10', with no result"),
        ({"orders": ORDERS + "Total,,38.95,232.77,130,,,\n"}, "line 5: looks like a row of totals"),
    ],
)
def test_bad_input_is_refused_by_its_cause(day, flags, message):
    result, _ = day(**flags)
    assert result.code == 2 and message in result.err


def test_text_stays_text_in_the_sheet_and_the_sheet_can_be_graded(day, solve, cli, tmp_path):
    day(orders=ORDERS.replace("1 Lake Road", "=1+1").replace("A2", "=A2"))
    for name in ("sheet.csv", "sheet.xlsx"):
        solve(name, "--plot", tmp_path / "day.svg")
        assert "score 1.0000" in cli("grade", "pack_route", tmp_path / "day.jsonl", tmp_path / name).out
    assert {"'=1+1", "'=A2"} <= {cell for row in rows_of(tmp_path / "sheet.csv") for cell in row.values()}
    cells = [cell for row in load_workbook(tmp_path / "sheet.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith("=")} == {"s"}
    assert all(f">{label}<" in (tmp_path / "day.svg").read_text() for label in ("A1", "=A2", "Ace", "10:00"))


@pytest.mark.parametrize(
    "stops", [CASES / "orders.csv", "stop,lat,lng\nMill,12.9,77.6\nDock,13,77.5\nFarm,13,77.7\n"]
)
def test_any_number_of_days_are_drawn_from_a_users_stops(day, cli, tmp_path, stops):
    def draw(split):
        day(orders=None, stops=stops, fleet=CASES / "fleet.csv", count=3, day_stops=6, split=split)
        return read_rows(tmp_path / "day.jsonl")

    days = draw("val") + draw("train")
    assert days[3:] == draw("train") and len({json.dumps(each["instance"]) for each in days}) == 6
    for each in days:
        assert [van["id"] for van in each["instance"]["fleet"]] == [
            row["van"] for row in rows_of(CASES / "fleet.csv")
        ]
        assert len(each["meta"]["lat"]) - 1 == len(each["instance"]["stops"]) <= 6
    assert (
        "score 1.0000"
        in cli("eval", "pack_route", "--tasks", tmp_path / "day.jsonl", "--policy", "reference").out
    )


def test_a_network_whose_rows_share_a_stop_is_told_that_they_add_up(day):
    result, _ = day(orders=None, stops="stop,lat,lng,kg\n" + "Mill,12.9,77.6,4\n" * 2, count=1)
    assert result.code == 0 and "add up" in result.err


def test_the_guides_example(day, solve, tmp_path):
    orders, fleet, sheet = blocks("own-day.md", "csv")
    day(orders=orders, fleet=fleet)
    solve("sheet.csv")
    assert (tmp_path / "sheet.csv").read_text() == sheet
