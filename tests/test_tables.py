import csv
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from openpyxl import Workbook, load_workbook

from dispatchlab.errors import InputError
from dispatchlab.sheets import Column, Faults, parse_overrides, read_sheet
from dispatchlab.tables import Table, read_table, write_sheet

COLUMNS = {
    "id": Column("order_id", "ref", required=True),
    "weight": Column("mass", units={"kg": 1000, "g": 1}),
}
HOSTILE = ["=1+1", "+44 20", "-x", "@SUM(A1)"]


def sheet_of(tmp_path, text, *overrides):
    (tmp_path / "t.csv").write_text(text)
    faults = Faults()
    return read_sheet(tmp_path / "t.csv", COLUMNS, parse_overrides(overrides, COLUMNS), faults), faults


def test_a_workbook_reads_as_text_from_the_sheet_that_has_the_header(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Orders")
    cells = [7, 0.1 + 0.2, date(2026, 3, 4), datetime(2026, 3, 4, 15), time(9, 5), timedelta(hours=25), "=A1"]
    for row in (["Monday"], [], ["id", "x"], cells):
        sheet.append([None, *row])
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", lambda row, _: row[0] == "id", "id")
    assert table.rows == [
        (4, ["7", "0.3", "2026-03-04", "2026-03-04 15:00:00", "09:05:00", "25:00:00", "=A1"])
    ]
    assert table.other_sheets == ("Sheet",)


@pytest.mark.parametrize(("name", "cause"), [("t.xlsx", "not an xlsx workbook"), ("t.xls", "save it as")])
def test_what_is_no_workbook_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_text("id,x\n")
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name, lambda *_: True, "id")


def test_written_text_stays_text(tmp_path):
    for name in ("t.csv", "t.xlsx"):
        write_sheet(tmp_path / name, ["a"], [[*HOSTILE, -2, "Café"]])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1] == [*(f"'{text}" for text in HOSTILE), "-2", "Café"]
    cells = load_workbook(tmp_path / "t.xlsx").active[2]
    assert [cell.value for cell in cells] == [*HOSTILE, -2, "Café"]
    assert "".join(cell.data_type for cell in cells) == "ssssns"


@pytest.mark.parametrize("text", ["1,250,000.5", "1.250.000,5", "1 250 000,5", "12,50,000.5", "1'250'000.5"])
def test_grouped_digits_are_read_where_they_can_mean_one_thing(tmp_path, text):
    assert Table(tmp_path, ",", [], []).number(text, "x") == Decimal("1250000.5")


@pytest.mark.parametrize("text", ["1,250", "-1,250", "1,25,0", "1,250,5"])
def test_other_grouped_digits_are_refused(tmp_path, text):
    with pytest.raises(InputError):
        Table(tmp_path, ",", [], []).number(text, "x")


@pytest.mark.parametrize(
    ("header", "overrides"),
    [
        ("Order ID,Weight (kg)", []),
        ("ref,Last", ["weight_kg=last"]),
        ("Nr,Last [kg]", ["id=Nr", "weight=Last kg"]),
    ],
)
def test_columns_are_found_with_their_units_and_the_rest_are_named(tmp_path, header, overrides):
    sheet, _ = sheet_of(tmp_path, f"{header},Phone\nA,1.5,123\n", *overrides)
    assert [(entry.text("id"), entry.number("weight")) for entry in sheet.entries] == [("A", 1500)]
    assert sheet.notes() == [f"{tmp_path / 't.csv'}: these columns were not used: Phone."]


@pytest.mark.parametrize(
    ("header", "overrides", "cause"),
    [
        ("id,weight", [], "'weight' has no unit"),
        ("id,weight_kg,weight_g", [], "two columns for weight"),
        ("mass_kg,weight_kg", [], "no column for id"),
        ("id,weight_kg", ["weight_kg=Last"], "unknown column 'Last'"),
        ("id,weight_kg", ["wieght=Last"], "did you mean 'weight'"),
    ],
)
def test_a_bad_header_is_refused_by_its_cause(tmp_path, header, overrides, cause):
    with pytest.raises(InputError, match=cause):
        sheet_of(tmp_path, f"{header}\nA,1\n", *overrides)


def test_all_faults_come_at_once_by_row_and_column(tmp_path):
    sheet, faults = sheet_of(tmp_path, "ref,Mass kg\nA,heavy\n,2\nC,1,5\n")
    assert [entry.number("weight") for entry in sheet.entries] == [None, 2000]
    with pytest.raises(InputError, match="3 things") as error:
        faults.raise_all()
    for part in ("line 2: Mass kg is 'heavy'", "line 3: ref is missing", "line 4: has more cells"):
        assert part in str(error.value)
