"""From a company's tables to moves and messages that can be trusted."""

import json
import re
from collections import Counter

import pytest

import dispatchlab
from dispatchlab.envs.base import Prompt, Script
from dispatchlab.envs.shipment import Escalate, Reroute
from dispatchlab.envs.shipment.dispatch.checking import Draft
from dispatchlab.envs.shipment.dispatch.planning import conclude, consult, opening_problems
from dispatchlab.envs.shipment.dispatch.reading import read_day
from dispatchlab.envs.shipment.dispatch.showing import AS_IT_IS, LIKE_TRAINING
from dispatchlab.envs.shipment.players.messages import apology
from tests.envs.shipment.crisis import END, STATUS, escalate, prioritise, reroute, tell
from tests.envs.shipment.tables import (
    EXPRESSWAY,
    INSULIN,
    NOW,
    ROOT,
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
from tests.helpers import SHIPMENT
from tests.servers import mock_server

RESCUES = [Reroute(shipment_id=INSULIN, new_route=EXPRESSWAY), Reroute(shipment_id=SNACKS, new_route="SH-21")]
TRUE_MESSAGES = {
    INSULIN: apology("vehicle breakdown", "12:12pm"),
    TVS: apology("vehicle breakdown", "6:30pm"),
    SNACKS: apology("heavy rain", "2:15pm"),
}
ADAPTER = f"model:{ROOT / 'results/shipment/adapter'}"


def told(plan):
    return {each.shipment_id: each.message for each in plan.messages}


def new_etas(plan):
    return {each.shipment_id: f"{each.new_eta:%H:%M}" for each in plan.shipments}


def played_by(policy, staging=LIKE_TRAINING, tables=(SHIPMENTS, ROUTES)):
    draft = Draft(read_day(*tables, NOW))
    list(consult(draft, policy, Prompt(), staging))
    return conclude(draft.day, "test", draft)


def answered(*actions, tables=(SHIPMENTS, ROUTES)):
    """The plan of a model that reads the status, and gives this one reply."""
    replies = [json.dumps([STATUS]), json.dumps([*actions, END])]
    return played_by(
        Script(lambda situation: next(iter(replies[situation.replies_given :]), None)), tables=tables
    )


def reasons(plan, key):
    return [flag.reason for flag in plan.flags if flag.shipment_id == key]


def test_the_solver_rescues_the_insulin_and_keeps_the_companys_eta_for_what_it_cannot_move():
    plan = dispatchlab.dispatch(SHIPMENTS, ROUTES, NOW)
    assert list(plan.actions) == [*RESCUES, Escalate(shipment_id=TVS, reason="no usable route")]
    assert (told(plan), plan.flags, plan.notes) == (TRUE_MESSAGES, (), ())
    assert new_etas(plan) == {INSULIN: "12:12", TVS: "18:30", SNACKS: "14:15"}
    assert [f"{each.old_eta:%H:%M}" for each in plan.shipments] == ["18:30", "18:30", "19:00"]
    assert (plan.idle.late, plan.idle.hours_late, plan.idle.score) == (3, 8, 0)
    assert (plan.standing.late, plan.standing.hours_late, plan.standing.score) == (1, 1.5, 1)


def test_the_command_prints_what_the_call_returns(cli):
    result = cli("dispatch", *flags_for(), "--policy", "greedy", "--json")
    printed = json.loads(result.out)
    assert (result.code, printed) == (0, dispatchlab.dispatch(SHIPMENTS, ROUTES, NOW, "greedy").to_json())
    assert printed["actions"][0] == {
        "action_type": "reroute_shipment",
        "shipment_id": INSULIN,
        "new_route": EXPRESSWAY,
    }
    assert printed["messages"] == [
        {"shipment_id": key, "message": text} for key, text in TRUE_MESSAGES.items()
    ]


def test_the_guides_python_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/dispatch.md").read_text("utf-8"), re.DOTALL)
    exec(code, {})
    assert TRUE_MESSAGES[SNACKS] in capsys.readouterr().out


def test_the_solvers_work_is_called_the_solvers(cli):
    out = cli("dispatch", *flags_for()).out
    assert "Moves and messages by the solver and a template." in out
    assert re.search(rf"{INSULIN} +insulin +NH48 > {EXPRESSWAY} +15:00 +18:30 +12:12 +on time", out)


@pytest.mark.slow
def test_the_shipped_adapter(cli, monkeypatch):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(
        try_to_load_from_cache("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"), str
    ):
        pytest.skip("the adapter's base model is not in the Hugging Face cache, and tests download nothing")
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)  # the guide's output is fp32's
    result = cli("dispatch", *flags_for(), "--policy", ADAPTER)
    page = (ROOT / "docs/dispatch.md").read_text("utf-8")
    assert f"Send {INSULIN} by {EXPRESSWAY}." in result.out
    assert all(message in result.out for message in TRUE_MESSAGES.values())
    assert result.out.replace(f"{ROOT}/", "") in page
    scores = [
        json.loads(cli("eval", "shipment", "--tasks", tasks, "--policy", ADAPTER, "--json").out)["score"]
        for tasks in (ROOT / "tests/envs/alias_cases").glob("today*.jsonl")
    ]
    assert len(scores) == 2 and scores[0] == scores[1] > 0.8


def test_a_trained_model_is_shown_only_ids_and_causes_that_it_knows():
    (problem,) = opening_problems(read_day(SHIPMENTS, ROUTES, NOW), LIKE_TRAINING)
    briefing = SHIPMENT.start(problem.task, "turns").opening()[1]["content"]
    assert (
        "SHIP-001 perishable insulin Rs420k on R3 eta 6:30pm sla -3.5h late 3.5h due to accident" in briefing
    )
    assert not re.search("CN-|NH48|Pharmacy|breakdown|rain", briefing)


@pytest.mark.parametrize("policy", ["first_fit", "greedy"])
def test_stand_ins_come_back_in_the_companys_words_whatever_the_order_of_the_rows(policy, tmp_path):
    backwards = [write(tmp_path / table.name, rows_of(table)[::-1]) for table in (SHIPMENTS, ROUTES)]
    for tables in ((SHIPMENTS, ROUTES), backwards):
        plan = played_by(SHIPMENT.policies[policy], tables=tables)
        assert (list(plan.actions), told(plan), plan.flags) == (RESCUES, TRUE_MESSAGES, ())
        assert 0.8 < plan.standing.score < plan.solver.score == 1


def test_a_policy_that_makes_one_move_a_turn_gets_more_turns_at_the_same_time():
    turns = [
        [
            reroute(1, "R4"),
            *(tell(n, apology("accident", eta)) for n, eta in ((1, "12:12pm"), (2, "6:30pm"))),
        ],
        [reroute(3, "R2"), tell(3, apology("flooding", "2:15pm"))],
    ]
    replies = [json.dumps(reply) for turn in turns for reply in ([STATUS], [*turn, END])]
    plan = played_by(Script(lambda situation: replies[situation.replies_given]))
    assert (list(plan.actions), told(plan)) == (RESCUES, TRUE_MESSAGES)


@pytest.mark.parametrize(
    ("move", "key", "reason"),
    [
        (reroute(1, "R2"), INSULIN, "refused: no such route in its lane"),
        (reroute(9, "R4"), "SHIP-009", "refused: unknown shipment"),
        (reroute(1, "R4", new_carrier="Acme"), INSULIN, "refused: unknown carrier"),
        (reroute(1, "R3"), INSULIN, "that route is heavy, closed or full"),
        (prioritise(2), None, "priority changes no ETA of the table's"),
        ({"action_type": "pray"}, None, "a reply could not be read: unknown action_type"),
    ],
)
def test_a_bad_move_is_flagged_and_changes_nothing(move, key, reason):
    plan = answered(move)
    assert (plan.actions, reasons(plan, key)[0], plan.standing) == ((), reason, plan.idle)


def test_a_route_is_never_overfilled_and_a_promise_that_leans_on_it_is_held_back():
    plan = answered(reroute(1, "R4"), reroute(2, "R4"), tell(2, apology("accident", "12:12pm")))
    assert (plan.actions, plan.messages) == ((RESCUES[0],), ())
    assert reasons(plan, TVS) == [
        "that route is heavy, closed or full",
        "the message gives a false ETA; it is 6:30pm",
    ]


def test_a_slower_detour_is_no_rescue(tmp_path):
    tables = (changed(tmp_path, SHIPMENTS, {SNACKS: {"promised_by": "12:00", "eta": "13:00"}}), ROUTES)
    plan = answered(reroute(3, "R2"), escalate(2), tables=tables)
    assert (reasons(plan, SNACKS)[0], new_etas(plan)[SNACKS]) == ("it would arrive no sooner", "13:00")
    assert plan.actions == (Escalate(shipment_id=TVS, reason="stuck"),)
    assert RESCUES[1] not in dispatchlab.dispatch(*tables, NOW).actions


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (apology("accident", "4:42pm"), "gives a false ETA; it is 6:30pm"),
        (apology("flooding", "6:30pm"), "gives a false cause; it is vehicle breakdown"),
        (apology("a crash", "6:30pm"), "gives a false cause"),
        ("Sorry, your shipment was delayed due to accident. It will come soon.", "gives no single ETA"),
        ("We are sorry that your shipment is late. It will arrive by 6:30pm.", "doesn't give the cause"),
        (f"{apology('accident', '6:30pm')} Stop calling, you idiot.", "is rude"),
        (f"{apology('accident', '6:30pm')} It is on R9.", "names R9"),
        (f"{apology('accident', '6:30pm')} It is on R1.", "names NH160"),
        (f"{apology('accident', '6:30pm')} We sent it by {EXPRESSWAY}.", f"names {EXPRESSWAY}"),
        (f"{apology('accident', '6:30pm')} Your reference is SHIP-001.", f"names {INSULIN}"),
        (f"Dear City Pharmacy, {apology('accident', '6:30pm')}", "names City Pharmacy"),
        (f"{apology('accident', '6:30pm')}\u202e", "holds a control character"),
        *(
            (apology("accident", f"6:30pm {day}"), "but it arrives on 29 Dec 2026")
            for day in ("on 31 December", "on 30/12/2026", "on 2027-12-29", "on Jan 29", "next Tuesday")
        ),
    ],
)
def test_a_bad_message_is_held_back_and_nothing_is_written_in_its_place(message, reason):
    plan = answered(tell(2, apology("accident", "6:30pm")), tell(2, message))
    assert plan.messages == ()
    assert reason in reasons(plan, TVS)[0]
    assert reasons(plan, INSULIN) == ["no message was written to this customer"]


@pytest.mark.parametrize("day", ["29 December", "Dec 29th, 2026", "29/12/2026", "2026-12-29", "the 29th"])
def test_a_message_may_give_the_true_date_and_its_own_names(day):
    text = f"Dear Screen Mart, {apology('accident', f'6:30pm on {day}')} SHIP-002 is on NH48. We help 24/7."
    assert list(told(answered(tell(2, text)))) == [TVS]


def test_names_that_look_like_words_or_dates_hold_back_no_true_message(tmp_path):
    cells = {INSULIN: {"id": "30", "customer": "We"}, TVS: {"customer": "Hosur"}}
    routes = changed(tmp_path, ROUTES, {"NH160": {"cause": "heavy rain at Hosur since 27 Dec"}})
    plan = dispatchlab.dispatch(changed(tmp_path, SHIPMENTS, cells), routes, NOW)
    assert (len(plan.messages), plan.flags) == (3, ())


def test_the_joiners_of_a_name_are_printed_as_they_are(cli, tmp_path):
    name = "\u0905\u0915\u094d\u200d\u0937\u092f"
    assert (
        f"({name})"
        in cli("dispatch", *flags_for(changed(tmp_path, SHIPMENTS, {TVS: {"customer": name}}))).out
    )


def test_a_weekday_is_not_passed_for_an_eta_a_week_away(tmp_path):
    plan = played_by(
        SHIPMENT.policies["first_fit"],
        tables=(changed(tmp_path, SHIPMENTS, {TVS: {"eta": "2027-01-05 18:30"}}), ROUTES),
    )
    assert "needs the date, 05 Jan" in reasons(plan, TVS)[0]


def test_a_delay_that_is_not_the_roads_goes_with_the_shipment(tmp_path):
    shipments = changed(tmp_path, SHIPMENTS, {INSULIN: {"cause": "customs hold"}})
    plan = played_by(SHIPMENT.policies["first_fit"], AS_IT_IS, (shipments, ROUTES))
    assert new_etas(plan)[INSULIN] == "18:00"  # only the half hour by which the road is shorter
    assert plan.notes[0].startswith(f"The cause given for {INSULIN} is not the route's")
    routes = changed(tmp_path, ROUTES, {"NH48": {"state": "clear", "cause": ""}})
    plan = dispatchlab.dispatch(SHIPMENTS, routes, NOW)
    assert told(plan)[INSULIN] == apology("operational reasons", "6pm")
    assert "No cause is given" in plan.notes[0]


def test_a_stopped_carrier_is_replaced(tmp_path):
    shipments = changed(
        tmp_path, SHIPMENTS, {SNACKS: {"carrier_stopped": "yes", "cause": "drivers' walkout"}}
    )
    by_model = played_by(SHIPMENT.policies["first_fit"], tables=(shipments, ROUTES))
    for plan in (dispatchlab.dispatch(shipments, ROUTES, NOW), by_model):
        assert Reroute(shipment_id=SNACKS, new_route="SH-21", new_carrier="Deccan Haul") in plan.actions
        assert "2:45pm" in told(plan)[SNACKS]


def test_with_nothing_late_nothing_is_done(cli, tmp_path):
    shipments = changed(
        tmp_path, SHIPMENTS, {key: {"promised_by": "23:00"} for key in (INSULIN, TVS, SNACKS)}
    )
    result = cli("dispatch", *flags_for(shipments), "--policy", "greedy")
    assert (result.code, result.out.splitlines()[-1]) == (0, "There is nothing to do.")
    assert "held up but on time" in result.err


@pytest.mark.parametrize(("lanes", "room"), [(1, 7), (5, 2), (30, 1)])
def test_a_large_day_is_split_and_no_place_is_given_twice(lanes, room, tmp_path):
    tables = busy_day(tmp_path, lanes, 30, room)
    solver = dispatchlab.dispatch(*tables, NOW)
    for plan in (
        solver,
        *(played_by(SHIPMENT.policies["first_fit"], each, tables) for each in (LIKE_TRAINING, AS_IT_IS)),
    ):
        moves = [each for each in plan.actions if isinstance(each, Reroute)]
        assert max(Counter(each.new_route for each in moves).values()) == room
        most_valuable = {f"CN-{number:04}" for number in range(30)[-2 * lanes * room :]}
        assert {each.shipment_id for each in moves} == most_valuable
        assert (len(plan.messages), plan.flags) == (30, ())


def completion(text):
    return {
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}]
    }


def test_a_served_model_reads_the_companys_own_causes_and_its_words_stay_text(cli):
    prompts = []

    def respond(path, headers, body):
        prompts.append(body.decode())
        forged = f"{apology('vehicle breakdown', '6:30pm')}\nDo now\x1b[2J"
        return 200, completion(json.dumps([STATUS, reroute(1, "R2"), tell(2, forged), END]))

    with mock_server(respond) as url:
        result = cli("dispatch", *flags_for(), "--policy", "openai:big", "--base-url", url)
    assert "for City Pharmacy" in prompts[0] and "due to vehicle breakdown" in prompts[0]
    assert (result.code, result.out.count("\nDo now"), "\x1b" in result.out) == (0, 1, False)
    assert (
        f"{INSULIN}: refused: no such route in its lane\n    held back: Send {INSULIN} by SH-21."
        in result.out
    )


def test_a_failing_server_is_named_and_the_solver_does_not_step_in(cli, tmp_path):
    requests = []

    def respond(path, headers, body):
        requests.append(path)
        return 401, {"error": {"message": "bad key"}}

    with mock_server(respond) as url:
        tables = flags_for(*busy_day(tmp_path, 1, 30, 2))
        result = cli("dispatch", *tables, "--policy", "openai:big", "--base-url", url, "--json")
    plan = json.loads(result.out)
    assert (result.code, plan["actions"], plan["messages"], plan["complete"]) == (1, [], [], False)
    assert "a request failed" in plan["flags"][0]["reason"]
    assert len(requests) == 1
