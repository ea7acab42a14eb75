from dispatchlab.envs.shipment import Communicate, EndTurn, Escalate, GetStatus, Reroute, SetPriority
from dispatchlab.envs.transcript import ActionResult
from tests.envs.shipment.crisis import END, STATUS, escalate, played, prioritise, reroute, tell


def test_each_reply_lists_its_typed_actions_with_what_came_of_them():
    moves = [reroute(1, "R2"), reroute(2, "R4"), prioritise(2), tell(1, "Hello"), escalate(2)]
    transcript = played([STATUS], moves)
    assert transcript.actions[0] == (ActionResult(GetStatus(), transcript.messages[3]["content"]),)
    assert [(type(each.action), each.result, each.error) for each in transcript.actions[1]] == [
        (Reroute, "SHIP-001 on R2 eta 1pm due to flooding", None),
        (Reroute, "", "no such route in its lane"),
        (SetPriority, "SHIP-002 on R1 eta 4:30pm sla -0.5h due to flooding", None),
        (Communicate, "", None),
        (Escalate, "SHIP-002 escalated", None),
    ]


def test_actions_that_were_not_read_or_not_run_say_why():
    first, second = played([{"action_type": "fly"}, END, STATUS], [tell(1, "Hello")] * 10).actions
    assert first == (
        ActionResult(None, error="unknown action_type"),
        ActionResult(EndTurn()),
        ActionResult(GetStatus(), error="not run: the turn had ended"),
    )
    assert [each.error for each in second] == [None] * 9 + ["not run: too many actions in this turn"]
