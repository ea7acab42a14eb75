import pytest
from pydantic import ValidationError

from dispatchlab.envs import Fault
from dispatchlab.rewards import Communication
from tests.envs.shipment.crisis import (
    END,
    STATUS,
    crisis,
    escalate,
    last_observation,
    played,
    prioritise,
    reroute,
    route,
    shipment,
    tell,
)

STRIKE = crisis(disruptions=[{"cause": "strike", "carrier": "Atlas"}])


def metrics(*replies, task=None):
    return played(*replies, task=task).facts.outcome.metrics


def test_routes_are_hidden_until_the_status_is_read():
    transcript = played(STATUS)
    assert "R2" not in transcript.messages[1]["content"]
    assert transcript.messages[-1]["content"].splitlines() == [
        *("Mumbai-Pune", "heavy R1 8h", "clear R2 4h room 1", "closed R3 11h"),
        *("SHIP-001 queued on R1", "SHIP-002 queued on R1"),
        *("Delhi-Agra", "clear R4 4h room 5"),
    ]


def test_a_later_status_shows_what_changed():
    task = crisis(shipments=[shipment(1)])
    assert last_observation(STATUS, [reroute(1, "R2"), END], STATUS, task=task).splitlines() == [
        *("Mumbai-Pune", "full R2 8h clear", "clear R3 5h room 1")
    ]


def test_a_lane_with_a_held_shipment_comes_first_and_repeats_its_open_routes():
    assert last_observation(STATUS, END, STATUS).splitlines() == [
        *("Mumbai-Pune", "clear R2 4h room 1", "clear R3 5h room 1"),
        *("SHIP-001 queued on R1", "SHIP-002 queued on R1"),
    ]
    task = crisis(shipments=[shipment(1, route="R4")], disruptions=STRIKE.disruptions)
    assert last_observation(STATUS, task=task).splitlines()[:4] == [
        *("Delhi-Agra", "clear R4 4h room 5", "SHIP-001 stopped on R4", "Mumbai-Pune")
    ]


def test_a_reroute_tells_the_eta_and_cause_for_each_customer_who_is_owed_news():
    moved, waiting = (
        "SHIP-001 on R2 eta 1pm due to flooding",
        "SHIP-002 on R1 eta 5pm sla -1h due to flooding",
    )
    assert last_observation(reroute(1, "R2")).splitlines() == [moved, waiting]
    assert last_observation(tell(2, "5pm"), reroute(1, "R2")) == moved


def test_a_full_route_takes_the_shipment_but_queues_it_until_a_place_is_free():
    both = [reroute(1, "R2"), reroute(2, "R2")]
    assert last_observation(both).endswith("SHIP-002 on R2 eta 5pm sla -1h due to flooding")
    assert last_observation(both, reroute(1, "R1")).endswith("SHIP-002 on R2 eta 1pm due to flooding")


def test_there_and_back_gains_nothing():
    assert metrics([reroute(1, "R2"), reroute(1, "R1")])["raw_score"] == metrics(END)["raw_score"]


def test_waiting_costs_time():
    assert last_observation(END, reroute(1, "R2")).startswith("SHIP-001 on R2 eta 1:30pm ")


def test_priority_is_at_the_others_cost():
    assert last_observation(prioritise(1)).splitlines() == [
        "SHIP-001 on R1 eta 4:30pm sla -0.5h due to flooding",
        "SHIP-002 on R1 eta 5:30pm sla -1.5h due to flooding",
    ]
    assert metrics(prioritise(1, 2))["raw_score"] == metrics(END)["raw_score"]


def test_only_a_new_carrier_escapes_a_strike():
    assert "eta 4pm" in last_observation(reroute(1, "R2"), task=STRIKE)
    assert "eta 1:30pm" in last_observation(reroute(1, "R2", new_carrier="Lotus"), task=STRIKE)


def test_escalating_saves_the_sla_only_of_a_stranded_shipment():
    scarce = crisis(routes=[route("R1", 4, ("heavy", 0)), route("R2", 4, ("clear", 1))])
    assert metrics([reroute(1, "R2"), escalate(2)], task=scarce)["sla_kept"] == 1
    needless = metrics([reroute(1, "R2"), escalate(2)])
    assert (needless["sla_kept"], needless["restraint"]) == (0.5, 0.5)
    assert metrics([reroute(1, "R2"), escalate(2), reroute(1, "R1")], task=scarce)["sla_kept"] == 0


@pytest.mark.parametrize("more_important", [{"value": 90_000}, {"perishable": True}])
def test_saving_the_more_important_shipment_is_worth_more(more_important):
    task = crisis(shipments=[shipment(1, **more_important), shipment(2)])
    first, second = (metrics(reroute(number, "R2"), task=task)["raw_score"] for number in (1, 2))
    assert first > second > metrics(END, task=task)["raw_score"]


def test_the_raw_score_follows_the_formula():
    # Idle, each ends 5h late. SHIP-001 saves all 5h and its SLA, and its customer gets the ETA alone.
    expected = 0.4 * 0.5 + 0.3 * 0.5 + 0.2 * 0.4 / 2 + 0.1
    assert metrics([reroute(1, "R2"), tell(1, "1pm")])["raw_score"] == pytest.approx(expected)


def test_a_message_is_held_against_the_final_eta():
    assert Communication()(played([tell(1, "1pm"), reroute(1, "R2")])) == pytest.approx(0.2)
    assert Communication()(played([tell(1, "5pm"), reroute(1, "R2")])) == pytest.approx(-0.1)
    assert Communication()(played([tell(1, "5pm"), END], tell(1, "sorry"))) == pytest.approx((0.2 - 0.2) / 2)


def test_a_customer_whose_route_jams_later_is_owed_a_message_and_shown_its_cause():
    routes = [route("R1", 4, ("clear", 0), ("heavy", 0))]
    task = crisis(routes=routes, shipments=[shipment(1, delay_h=0, sla_buffer_h=9)], disruptions=[])
    transcript = played(END, task=task)
    assert transcript.messages[-1]["content"].endswith("eta 5pm due to congestion")
    assert list(transcript.facts.customers) == ["SHIP-001"]


@pytest.mark.parametrize(
    ("replies", "faults"),
    [
        ([[END, END, END]], [Fault.DUPLICATE_END_TURN] * 2),
        (['<think>{"action_type":"end_turn"}</think>{"action_type":"end_turn"}'], []),
        (['Draft: [{"action_type":"end_turn"}]\nFinal: [{"action_type":"end_turn"}]'], []),
        (["[" + '{"action_type":"end_turn"},' * 3], [Fault.DUPLICATE_END_TURN] * 2),
        ([STATUS, STATUS, END, STATUS], [Fault.REPEATED_STATUS]),
        ([reroute(1, "R3")], [Fault.CONGESTED_ROUTE]),
        ([reroute(1, "R1")], [Fault.CONGESTED_ROUTE]),
        ([[reroute(1, "R2"), reroute(2, "R2")]], [Fault.CONGESTED_ROUTE]),
        ([[reroute(1, "R4"), reroute(1, ""), reroute(1, None), reroute(9, "R2")]], [Fault.INVALID_ROUTE] * 4),
        ([{"action_type": "reroute_shipment", "shipment_id": "SHIP-001"}], [Fault.INVALID_ROUTE]),
        ([[reroute(1, "R2"), END], reroute(1, "R3")], [Fault.NO_EFFECT]),
        ([[prioritise(1), prioritise(2)]], [Fault.NO_EFFECT]),
        ([[escalate(1), escalate(1), reroute(1, "R2")]], [Fault.NO_EFFECT] * 2),
        ([[tell(1, "5pm"), tell(1, "still 5pm"), tell(9, "hello")]], [Fault.SPAM_MESSAGE] * 2),
        ([[tell(1, "5pm"), reroute(1, "R2"), tell(1, "1pm")]], []),
    ],
)
def test_faults(replies, faults):
    assert list(played(*replies).facts.faults) == faults


def test_writing_to_a_customer_who_was_never_affected_is_spam():
    task = crisis(shipments=[shipment(1), shipment(2, route="R4", delay_h=0, sla_buffer_h=1)])
    assert played(tell(2, "sorry"), task=task).facts.faults == (Fault.SPAM_MESSAGE,)


def test_changing_carrier_on_a_congested_route_is_no_fault():
    assert played(reroute(1, "R1", new_carrier="Lotus"), task=STRIKE).facts.faults == ()


def test_nothing_after_end_turn_is_run():
    assert metrics([END, reroute(1, "R2")]) == metrics(END)


def test_the_turn_ends_by_itself_at_the_cap_and_a_malformed_reply_counts_as_one():
    assert "Turn 2/3" not in last_observation(*["oops"] * 8)
    assert "Turn 2/3" in last_observation(*["oops"] * 9)
    assert metrics(*["oops"] * 8, [STATUS, reroute(1, "R2")]) == metrics(END)


@pytest.mark.parametrize(
    ("replies", "opened"),
    [
        ([STATUS, reroute(1, "R2")], True),
        ([[STATUS, reroute(1, "R2")]], False),
        ([tell(1, "hi"), STATUS], False),
    ],
)
def test_the_status_must_come_first_and_be_read_before_a_reroute_is_written(replies, opened):
    assert played(*replies).facts.forms[0].opened is opened


def test_one_shot_shows_each_routes_eta_and_takes_one_reply():
    transcript = played(reroute(1, "R2"), reroute(2, "R3"), mode="one_shot")
    assert "clear R2 eta 1pm room 1" in transcript.messages[1]["content"]
    assert (len(transcript.replies), transcript.facts.turns) == (1, 1)
    assert transcript.facts.outcome.metrics["sla_kept"] == 0.5


def test_one_status_call_is_no_fault_in_one_shot():
    assert played([STATUS, STATUS], mode="one_shot").facts.faults == (Fault.REPEATED_STATUS,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shipments": [shipment(1, route="R9")]}, "unknown route 'R9'"),
        ({"shipments": [shipment(1), shipment(1)]}, "'SHIP-001' is listed twice"),
        ({"shipments": [shipment(1, carrier="Nobody")]}, "unknown carrier"),
        ({"shipments": [shipment(number) for number in range(13)]}, "at most 12"),
        ({"disruptions": [{"cause": " ? "}]}, "names no cause"),
        ({"turns": 20}, "lower turn_minutes"),
        ({"trns": 2}, "did you mean 'turns'"),
    ],
)
def test_a_bad_task_is_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        crisis(**changes)
