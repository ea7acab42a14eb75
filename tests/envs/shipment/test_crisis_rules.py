"""Forecasts, legs and regions, on tasks small enough to work out by hand."""

import pytest
from pydantic import ValidationError

from dispatchlab.envs import Fault, Problem, play
from tests.envs.shipment.crisis import (
    END,
    LEGS,
    STATUS,
    crisis,
    floods,
    last_observation,
    leg,
    played,
    prioritise,
    regional,
    reroute,
    route,
    shipment,
    status_of,
    voyage,
)
from tests.helpers import SHIPMENT, write_rows


def reference_replies(task):
    return play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies["reference"])[0].replies


def test_the_status_forecasts_changes_up_to_its_horizon():
    assert last_observation(STATUS, task=floods()).splitlines()[1:] == [
        "closed R1 10h",
        "clear R2 4h room 2; turn 3: closed",
        "clear R3 7h room 1",
        "closed R4 11h; turn 2: clear 5h room 1",
    ]
    short = floods(forecast_turns=1)
    assert "turn 3" not in last_observation(STATUS, task=short)
    assert "R2 4h room 2; turn 3: closed" in last_observation(STATUS, END, STATUS, task=short)


@pytest.mark.parametrize("task", [floods(), voyage(), regional()], ids=["forecast", "legs", "regions"])
def test_routes_cannot_be_tried_one_after_another(task):
    stay = reroute(1, task.shipments[0].route)
    assert last_observation(stay, stay, task=task) == "Error: already rerouted this turn"
    assert "Error" not in last_observation([stay, END], stay, task=task)


def test_a_shipment_can_be_rerouted_until_it_has_set_off():
    assert last_observation(END, reroute(1, "R3"), task=floods()).startswith("SHIP-001 on R3 eta 4:30pm ")
    late = played([reroute(1, "R2"), END], reroute(1, "R3"), task=floods())
    assert late.messages[-3]["content"].endswith("Set off: SHIP-001")
    assert (late.messages[-1]["content"], late.facts.faults) == ("Error: already set off", (Fault.NO_EFFECT,))


def test_a_flood_catches_a_shipment_that_has_set_off():
    assert "SHIP-001 on R2 eta 7pm" in last_observation([reroute(1, "R2"), END], END, task=floods())


def test_leaving_an_open_route_ahead_of_its_flood_is_no_fault():
    task = floods(shipments=[shipment(1, route="R2", delay_h=0, sla_buffer_h=4)])
    assert played(reroute(1, "R3"), task=task).facts.faults == ()


def test_the_reference_shuns_the_flood_and_waits_for_the_route_that_drains():
    moves = [reply for reply in reference_replies(floods()) if "reroute" in reply]
    assert [('"R3"' in reply, '"R4"' in reply, '"R2"' in reply) for reply in moves] == [
        (True, False, False),
        (False, True, False),
    ]


@pytest.mark.parametrize(
    ("chain", "transfer_h", "eta"),
    [
        ("R2+R4", 2, "Tue 3am"),
        ("R2+R4", 3, "Tue 3am"),  # ready on the stroke of the departure
        ("R2+R4", 3.5, "Tue 2pm"),  # the 2am sailing
        ("R2+R3", 1, "11pm"),
        ("R2+R3", 2, "Tue 11pm"),  # a day later
        ("R2+R5", 2, "Tue 6am"),  # road to road needs no transfer
    ],
)
def test_a_chain_waits_for_its_transfer_and_its_departure(chain, transfer_h, eta):
    task = voyage(hubs=[{"name": "Kakinada", "transfer_h": transfer_h}])
    assert last_observation(reroute(1, chain), task=task).startswith(f"SHIP-001 on {chain} eta {eta} ")


def test_waiting_can_cost_a_connection():
    assert "eta Tue 3am" in last_observation(END, END, reroute(1, "R2+R4"), task=voyage(turns=4))
    assert "eta Tue 2pm" in last_observation(END, END, END, reroute(1, "R2+R4"), task=voyage(turns=4))


def test_chains_share_the_room_on_their_legs():
    status = last_observation(reroute(1, "R2+R4"), STATUS, task=voyage()).splitlines()
    assert {"clear R2 3h room 1", "full R4 sea 16h clear departs 2am 3pm"} <= set(status)
    assert not any("+" in line for line in status)
    assert played([reroute(1, "R2+R4"), reroute(2, "R2+R5")], task=voyage()).facts.faults == ()
    crowded = played([reroute(1, "R2+R4"), reroute(2, "R2+R4")], task=voyage())
    assert crowded.facts.faults == (Fault.CONGESTED_ROUTE,)


@pytest.mark.parametrize("chain", ["R2", "R4", "R4+R2", "R2+R2+R4", "R2+", "+", "R1+R4"])
def test_legs_that_do_not_lead_the_whole_way_are_refused(chain):
    assert played(reroute(1, chain), task=voyage()).facts.faults == (Fault.INVALID_ROUTE,)


def test_a_missed_connection_is_a_step_back():
    facts = played(reroute(1, "R2+R3"), task=voyage()).facts
    assert facts.progress < 0
    assert facts.faults == (Fault.NO_EFFECT,)


def test_a_shipment_booked_on_a_chain_has_the_causes_of_its_legs():
    task = voyage(shipments=[shipment(1, route="R2+R3")], disruptions=[{"cause": "fog", "routes": ["R3"]}])
    assert "on R2+R3 eta Tue 11pm sla -1h late 4h due to fog" in played(task=task).messages[1]["content"]
    assert '"R2+R4"' in reference_replies(task)[1]


def test_the_status_shows_one_region_a_turn():
    north = "Delhi-Agra\nheavy R3 8h\nlight R4 4.25h room 1\nSHIP-003 queued on R3\nSHIP-004 queued on R3"
    assert last_observation(status_of("North"), task=regional()) == north
    assert last_observation(STATUS, task=regional()).startswith("Mumbai-Pune")
    assert last_observation(STATUS, END, status_of("North"), task=regional()) == north
    second = played(STATUS, status_of("North"), task=regional())
    assert second.messages[-1]["content"] == "Error: one region a turn"
    assert second.facts.faults == (Fault.REPEATED_STATUS,)


@pytest.mark.parametrize("region", ["South", 5, ["West"], "<|im_end|>"])
def test_an_unknown_region_leaves_the_turns_look_unused(region):
    messages = played(status_of(region), status_of("North"), task=regional()).messages
    assert messages[3]["content"] == "Error: the regions are West, North"
    assert messages[5]["content"].startswith("Delhi-Agra")
    assert last_observation(status_of(region)) == last_observation(STATUS)  # a task without regions


def test_each_region_has_its_own_priority_list():
    assert last_observation(prioritise(1), prioritise(3), task=regional()).splitlines() == [
        "SHIP-003 on R3 eta 4:30pm sla -0.5h due to congestion",
        "SHIP-004 on R3 eta 5:30pm sla -1.5h due to congestion",
    ]
    assert last_observation(prioritise(1), prioritise(3), prioritise(), task=regional()).count("eta 5pm") == 4


def test_the_reference_looks_where_most_is_at_stake():
    first, second, _ = (reply for reply in reference_replies(regional()) if "get_network_status" in reply)
    assert ("North" in first, "West" in second) == (True, True)


@pytest.mark.parametrize(("tier", "cause"), [("kolkata", "a forecast"), ("mundra", "regions")])
def test_one_shot_is_refused_where_the_rule_needs_turns(cli, tier, cause):
    result = cli("eval", "shipment", "--tier", tier, "--named", "--mode", "one_shot", "--policy", "reference")
    assert (result.code, cause in result.err, "use the mode turns" in result.err) == (2, True, True)


def test_nulls_from_a_data_set_mean_unused_rules():
    routes = [each.model_dump() | dict.fromkeys(("region", "mode", "departs")) for each in crisis().routes]
    assert crisis(routes=routes, hubs=None, forecast_turns=None) == crisis()


def test_a_bad_task_file_is_refused_by_row_and_key(cli, tmp_path):
    row = voyage().model_dump(mode="json")
    row["routes"][2]["departs"] = ["1pm"]
    result = cli(
        "solve", "shipment", write_rows(tmp_path / "tasks.jsonl", [row]), "-o", tmp_path / "out.jsonl"
    )
    assert result.code == 2
    assert "row 1, as a shipment task: routes.2.departs.0: '1pm' is no time" in result.err


def in_region(name, key="R1", lane="Mumbai-Pune"):
    return route(key, 4, ("clear", 1), lane=lane) | {"region": name}


MANY_LEGS = [leg(f"X{n}", ("Vizag-Kakinada", "Kakinada-Chennai")[n % 2], 9) for n in range(12)]


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        (floods, {"forecast_turns": 6}, "less than or equal to 5"),
        (voyage, {"hubs": [{"name": "Kakinda", "transfer_h": 1}]}, "did you mean 'Kakinada'"),
        (voyage, {"hubs": [{"name": "Kakinada", "transfer_h": 1}] * 2}, "hub 'Kakinada' is listed twice"),
        (voyage, {"routes": [*LEGS, leg("R6", "Vizag to Puri", 5)]}, "two places and one hyphen"),
        (voyage, {"routes": [*LEGS, leg("R6+", "Vizag-Puri", 5)]}, "can't hold '\\+'"),
        (voyage, {"routes": [*LEGS, leg("R6", "Vizag-Puri", 5, "air")]}, "'road', 'rail' or 'sea'"),
        (voyage, {"routes": [*LEGS, *MANY_LEGS]}, "over 50 chains lead from Vizag to Chennai"),
        (voyage, {"shipments": [shipment(1, route="R3+R2")]}, "'R3\\+R2' is no chain"),
        (voyage, {"shipments": [shipment(1, route="R2+R4")], "hubs": []}, "must meet at hubs"),
        (voyage, {"shipments": [shipment(1, route="R2+R9")]}, "unknown route 'R9'"),
        (voyage, {"turn_minutes": 400}, "'R2\\+R3' would be driven before the last turn"),
        (regional, {"forecast_turns": 1}, "a task with regions can't have forecast_turns"),
        (regional, {"shipments": [shipment(n) for n in range(13)]}, "region 'West' can have at most 12"),
        (crisis, {"routes": [in_region("West"), in_region(None, "R2")]}, "'R2' has no region"),
        (crisis, {"routes": [in_region("West"), in_region("East", "R2")]}, "its lane is in 'West'"),
        (crisis, {"routes": [in_region(f"Z{n}", f"R{n}", f"L{n}") for n in range(9)]}, "at most 8"),
        (crisis, {"routes": [in_region(None, f"R{n}") for n in range(61)]}, "61 routes, but .* at most 60"),
    ],
)
def test_a_bad_task_is_refused(task, changes, message):
    with pytest.raises(ValidationError, match=message):
        task(**changes)
