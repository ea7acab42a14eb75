"""A company's tables as people save them."""

from datetime import datetime

import pytest
from openpyxl import Workbook

import dispatchlab
from dispatchlab.envs.shipment.dispatch.dates import read_time
from dispatchlab.envs.shipment.dispatch.reading import MAX_ROWS, read_day
from dispatchlab.errors import InputError
from tests.envs.shipment.tables import (
    EXPRESSWAY,
    INSULIN,
    NOW,
    ROUTES,
    SHIPMENTS,
    SNACKS,
    TVS,
    busy_day,
    changed,
    flags_for,
    rows_of,
    write,
)

CLEAN = read_day(SHIPMENTS, ROUTES, NOW)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-12-29 18:30", "2026-12-29T18:30:00", "2026/12/29 18:30", "2026-12-29 18:29:59.9"),
        *("29/12/2026 18:30", "12/29/2026 6:30 PM", "29.12.2026 18.30", "29-12-26 18:30", "29-Dec-26 18:30"),
        *(
            "29 Dec 2026, 6.30pm",
            "Tuesday, December 29th, 2026 at 6:30pm",
            "29 Dec 18:30",
            "18:30",
            "6:30 pm",
        ),
        *("46385.7708333", "18:30 hrs", "29 Dec 2026 1830 hrs", "18h30"),
    ],
)
def test_the_usual_spellings_of_a_time(text):
    assert read_time(text, CLEAN.now) == datetime(2026, 12, 29, 18, 30)


@pytest.mark.parametrize(
    ("text", "order", "meant"),
    [
        ("2027-01-02 07:00", "dmy", (1, 2)),
        ("02/01/2027 07:00", "dmy", (1, 2)),
        ("02/01/2027 07:00", "mdy", (2, 1)),
        ("01/01/2027 07:00", None, (1, 1)),
        ("2 Jan 07:00", None, (1, 2)),
    ],
)
def test_dates_in_the_new_year(text, order, meant):
    assert read_time(text, CLEAN.now, order) == datetime(2027, *meant, 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027 07:00", "could be 1 February or 2 January"),
        ("07:00 1.2.27", "could be 1 February or 2 January"),
        ("2026-12-29", "no time of day"),
        ("Wed 29 Dec 2026 18:30", "wrong weekday"),
        ("02:00+1", "count of days or a time zone"),
        *((text, "length of time") for text in ("2 hours", "5h", "2h30m", "1.5 hrs")),
        *(
            (text, "range")
            for text in ("2026-12-29 09:00-11:00", "22:00-02:00", "15:00/17:00", "9:00 to 9:30")
        ),
        ("Wed 18:30", "lacks its day or month"),
        *(
            (text, "no date and time")
            for text in ("soon", "2026-02-30 10:00", "9" * 30, "18:30 XYZ", "18:30 +99:00")
        ),
    ],
)
def test_a_time_is_never_guessed(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_time(text, CLEAN.now)


def test_a_time_zone_is_turned_into_that_of_now(tmp_path):
    shipments = changed(tmp_path, SHIPMENTS, {TVS: {"eta": "2026-12-29T13:00Z"}})
    assert read_day(shipments, ROUTES, f"{NOW} IST").task == CLEAN.task
    with pytest.raises(InputError, match=r"line 3: eta .* has a time zone; give --now the zone"):
        read_day(shipments, ROUTES, NOW)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-12-29 18:30 GMT+5:30", "Tue Dec 29 2026 18:30:00 GMT+0530", "2026-12-29 08:00 UTC-05:00"),
        *("2026-12-29 08:00-05:00", "2026-12-29T05:00-08:00", "2026-12-29 05:00-0800", "29 Dec 14:00 GMT+1"),
        "2026-12-29 08:00 -05:00",
    ],
)
def test_an_offset_is_read_as_people_mean_it(text):
    assert read_time(text, CLEAN.now) == datetime.fromisoformat("2026-12-29 13:00Z")


def test_a_mark_for_nothing_is_no_name(tmp_path):
    cells = {TVS: {"customer": "-", "carrier": "N/A", "origin": "-"}}
    tvs = read_day(changed(tmp_path, SHIPMENTS, cells), ROUTES, NOW).task.shipments[1]
    assert (tvs.customer, tvs.carrier) == (None, "own fleet")


def test_workbooks_with_real_dates_and_numbers(tmp_path):
    kinds = {
        "eta": datetime.fromisoformat,
        "promised_by": datetime.fromisoformat,
        "value": float,
        "hours": float,
    }
    for table in (SHIPMENTS, ROUTES):
        rows, workbook = rows_of(table), Workbook()
        workbook.active.append(["Tuesday's board"])
        workbook.active.append(list(rows[0]))
        for row in rows:
            workbook.active.append([kinds.get(key, str)(cell) for key, cell in row.items()])
        workbook.save(tmp_path / f"{table.stem}.xlsx")
    assert read_day(tmp_path / "shipments.xlsx", tmp_path / "routes.xlsx", NOW) == CLEAN


def test_cells_in_other_spellings(tmp_path):
    cells = {
        INSULIN: {"value": "\u20b94,20,000", "perishable": "TRUE", "route": "nh 48", "origin": "BHIWANDI"}
    }
    roads = {"NH48": {"hours": "3:42", "state": "Heavy"}, EXPRESSWAY: {"destination": "pune", "cause": "-"}}
    assert read_day(changed(tmp_path, SHIPMENTS, cells), changed(tmp_path, ROUTES, roads), NOW) == CLEAN


def test_thousands_of_rupees_and_accents_typed_in_two_ways(tmp_path):
    cells = {INSULIN: {"value": "420,000"}, SNACKS: {"destination": "Na\u0304shik"}}
    roads = {key: {"destination": "N\u0101shik"} for key in ("NH160", "SH-21")}
    day = read_day(changed(tmp_path, SHIPMENTS, cells), changed(tmp_path, ROUTES, roads), NOW)
    assert day.task.shipments == CLEAN.task.shipments


def test_a_missing_value_gets_a_note(tmp_path):
    (note,) = read_day(changed(tmp_path, SHIPMENTS, {TVS: {"value": "n/a"}}), ROUTES, NOW).notes
    assert note.startswith(f"No value is given for {TVS}")


def test_unknown_columns_are_named_and_others_can_be_pointed_out(tmp_path):
    names = {"id": "Consignment No.", "promised_by": "Must land by", "eta": "Current ETA"}
    rows = [
        {names.get(key, key): cell for key, cell in row.items()} | {"Driver": "x"}
        for row in rows_of(SHIPMENTS)
    ]
    roads = [
        {"Highway" if key == "id" else key: cell for key, cell in row.items()} for row in rows_of(ROUTES)
    ]
    tables = write(tmp_path / "s.csv", rows), write(tmp_path / "r.csv", roads)
    plan = dispatchlab.dispatch(*tables, NOW, columns={"promised_by": "Must land by", "routes.id": "Highway"})
    assert plan.actions == dispatchlab.dispatch(SHIPMENTS, ROUTES, NOW).actions
    assert plan.notes == (f"{tables[0]}: these columns were not used: Driver.",)


def test_all_the_errors_of_both_tables_come_at_once(cli, tmp_path):
    shipments = changed(
        tmp_path,
        SHIPMENTS,
        {
            INSULIN: {"value": "lots", "eta": "01/02/2027 10:00", "perishable": "maybe", "cargo": "<b>"},
            TVS: {"id": INSULIN, "route": "NH84", "eta": "2026-12-29 08:00", "value": "-1"},
            SNACKS: {"destination": "Pune", "promised_by": ""},
        },
    )
    roads = {"NH48": {"hours": "0", "room": "1.5"}, "SH-21": {"state": "wet", "room": "-1", "cause": "42"}}
    result = cli("dispatch", *flags_for(shipments, changed(tmp_path, ROUTES, roads)))
    places = [
        *(f"routes.csv, line 2: {column}" for column in ("hours", "room")),
        *(f"routes.csv, line 5: {column}" for column in ("state", "room", "cause")),
        *(f"shipments.csv, line 2: {column}" for column in ("value", "eta", "perishable", "cargo")),
        *(f"shipments.csv, line 3: {column}" for column in ("id", "route", "eta", "value")),
        *(f"shipments.csv, line 4: {column}" for column in ("destination", "promised_by")),
    ]
    assert (result.code, result.out) == (2, "")
    assert [place for place in places if place not in result.err] == []
    assert f"{len(places)} things to mend" in result.err


def test_a_bad_now_and_a_missing_file_do_not_hide_the_other_table(tmp_path):
    with pytest.raises(InputError, match=r"(?s)3 things.*--now is 'soon'.*gone.csv.*line 2: value"):
        read_day(changed(tmp_path, SHIPMENTS, {INSULIN: {"value": "x"}}), tmp_path / "gone.csv", "soon")


def test_a_misspelt_lane_and_a_detour_with_no_room_given_get_notes(tmp_path):
    routes = changed(tmp_path, ROUTES, {EXPRESSWAY: {"origin": "Bhiwndi"}, "SH-21": {"room": ""}})
    assert read_day(SHIPMENTS, routes, NOW).notes == (
        "No shipment can use 'Bhiwndi-Pune'; did you mean 'Bhiwandi-Pune'?",
        "No room is given for SH-21, so nothing is moved there.",
    )


def test_long_place_names_keep_their_lanes_apart(tmp_path):
    far = "Plot 14, Chakan Industrial Area, Phase 2, Pune District"
    routes = changed(
        tmp_path, ROUTES, {"NH48": {"destination": f"{far} A"}, EXPRESSWAY: {"destination": f"{far} B"}}
    )
    shipments = changed(tmp_path, SHIPMENTS, {key: {"destination": ""} for key in (INSULIN, TVS)})
    assert len({route.lane for route in read_day(shipments, routes, NOW).task.routes}) == 4


def test_too_many_rows_are_refused(tmp_path):
    with pytest.raises(InputError, match=f"has {MAX_ROWS + 1} shipments; give from 1 to {MAX_ROWS}"):
        read_day(*busy_day(tmp_path, 1, MAX_ROWS + 1, 1), NOW)
