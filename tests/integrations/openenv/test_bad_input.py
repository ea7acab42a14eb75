import json
import socket
from http.client import HTTPConnection

import pytest
import requests
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect as open_websocket

from dispatchlab.integrations.openenv.screening import MAX_MESSAGE_BYTES
from tests.helpers import SHIPMENT
from tests.integrations.openenv.conftest import connect, serving

END_TURN = {"action_type": "end_turn"}


def raw_client(url):
    return open_websocket(f"{url.replace('http', 'ws')}/ws", proxy=None)


def exchange(websocket, message):
    websocket.send(json.dumps(message) if isinstance(message, dict) else message)
    return json.loads(websocket.recv(timeout=60))


def assert_untouched(client):
    assert client.state()["step_count"] == 0
    assert [client.step(END_TURN).done for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({}, "give `reply`, or else `action_type`"),
        ({"shipment_id": "SHIP-001"}, "give `reply`, or else `action_type`"),
        ({"reply": "[]", **END_TURN}, "give `reply`, or else `action_type`"),
        ({"action_type": "fly"}, "action_type: Input should be 'get_network_status'"),
        ({"action_type": "set_priority", "priority_ids": "SHIP-001"}, "priority_ids: Input should be"),
        ({"action_type": "reroute_shipment", "new_rout": "R2"}, "new_rout: Extra inputs"),
        ({"reply": 7}, "reply: Input should be a valid string, not 7"),
        ({"reply": "\ud800"}, "must be a JSON object"),
        ({"reply": "x" * MAX_MESSAGE_BYTES}, "1,048,576 bytes at most"),
    ],
)
def test_a_malformed_action_is_explained_and_costs_nothing(client, action, cause):
    with pytest.raises(RuntimeError, match=cause):
        client.step(action)
    assert_untouched(client)


def test_a_malformed_action_does_not_use_up_a_one_shot_episode(url_of):
    with connect(url_of("courier")) as client:
        client.reset(seed=0)
        with pytest.raises(RuntimeError, match=r"action: give `reply` \("):
            client.step({})
        assert client.step({"reply": "WAIT"}).done


@pytest.mark.parametrize(
    "action",
    [{"reply": "hello"}, {"action_type": "communicate_eta"}, {"action_type": "escalate", "shipment_id": "X"}],
)
def test_what_breaks_the_rules_is_answered_by_the_episode(client, action):
    result = client.step(action)
    assert result.observation["messages"][0]["content"].startswith("Error: ")
    assert (result.done, client.state()["step_count"]) == (False, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task_id": "TASK-EZY"}, "unknown shipment tier 'TASK-EZY'"),
        ({"task_id": 1}, "task_id: Input should be a valid string"),
        ({"seed": -1}, "seed: Input should be greater"),
        ({"seed": "one"}, "seed: Input should be a valid integer"),
        ({"mode": "turn"}, "did you mean 'turns'"),
        ({"split": "dev"}, "split: Input should be 'train'"),
        ({"sed": 1}, "did you mean 'seed'"),
    ],
)
def test_a_bad_reset_is_explained_and_keeps_the_open_episode(client, options, cause):
    with pytest.raises(RuntimeError, match=cause):
        client.reset(**options)
    assert_untouched(client)


def test_a_step_needs_an_open_episode(client, url_of):
    assert_untouched(client)
    with pytest.raises(RuntimeError, match="call reset first"):
        client.step(END_TURN)
    over_http = requests.post(f"{url_of('shipment')}/step", json={"action": END_TURN})
    assert over_http.status_code == 400
    assert "on the same WebSocket" in over_http.json()["detail"]


def test_a_broken_message_leaves_the_episode_open(url_of):
    broken = ["{", "[]", "null", b"{}", "[" * 5000, '{"data":%s}' % ("9" * 5000), {"type": "jump"}]
    with raw_client(url_of("shipment")) as websocket:
        exchange(websocket, {"type": "reset", "data": {"episode_id": "mine"}})
        for message in [*broken, {"type": "step", "data": "end_turn"}]:
            assert exchange(websocket, message)["type"] == "error"
        assert exchange(websocket, {"type": "state"})["data"]["episode_id"] == "mine"


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("reset", b'{"seed": NaN}', "seed"),
        ("reset", b'{"seed": -Infinity}', "seed"),
        ("reset", b'{"seed": 1e999}', "seed"),
        ("reset", b'{"task_id": NaN}', "task_id"),
        ("reset", b"NaN", "body"),
        ("reset", rb'{"episode_id": "\ud800"}', "episode_id"),
        ("reset", rb'{"\ud800": 1}', "detail"),
        ("reset", b'{"seed": "\xff"}', "body"),
        ("reset", b'{"seed": %s}' % (b"[" * 900 + b"]" * 900), "detail"),
        ("reset", b'{"func": 1}', "unknown key 'func'"),
        ("step", b'{"action": {}, "self": 1}', "unknown key 'self'"),
        ("step", b'{"action": {"reply": NaN}}', "reply"),
        ("step", b'{"action": {"reply": ""}, "timeout_s": NaN}', "timeout_s"),
    ],
    ids=lambda value: f"{value!r:.30}",
)
def test_an_odd_body_is_the_clients_error(url_of, route, body, cause):
    response = requests.post(
        f"{url_of('shipment')}/{route}", body, headers={"Content-Type": "application/json"}
    )
    assert response.status_code in (400, 422)
    assert cause in response.text


def test_an_invalid_body_is_quoted_as_fastapi_quotes_it(url_of):
    response = requests.post(f"{url_of('shipment')}/reset", json={"seed": "soon"})
    assert (response.status_code, response.json()["detail"][0]["input"]) == (422, "soon")


def test_nan_on_the_websocket_is_explained_and_keeps_the_episode(client):
    with pytest.raises(RuntimeError, match="seed"):
        client.reset(seed=float("nan"))
    assert_untouched(client)


def test_a_huge_message_is_refused_unread(url_of):
    with raw_client(url_of("shipment")) as websocket, pytest.raises(ConnectionClosedError) as closed:
        # Only the header of a text frame of 1 GiB is sent.
        websocket.socket.sendall(b"\x81\xff" + (2**30).to_bytes(8) + bytes(4))
        websocket.recv(timeout=60)
    assert closed.value.rcvd.code == 1009


def test_an_oversized_body_is_refused_unread(url_of):
    connection = HTTPConnection(url_of("shipment").removeprefix("http://"), timeout=60)
    connection.request("POST", "/reset", headers={"Content-Length": str(MAX_MESSAGE_BYTES + 1)})
    assert connection.getresponse().status == 413


def test_clients_past_the_limit_are_refused_until_one_drops():
    def admitted(url):
        with connect(url) as client:
            try:
                return not client.reset(seed=0).done
            except RuntimeError as error:
                assert "CAPACITY_REACHED" in str(error)
                return False

    with serving(SHIPMENT, max_clients=1) as url, raw_client(url) as first:
        exchange(first, {"type": "reset"})
        assert not admitted(url)
        assert requests.get(f"{url}/health").ok
        first.socket.shutdown(socket.SHUT_RDWR)
        assert any(admitted(url) for _ in range(100))


def test_a_reset_does_not_queue_for_ever_and_the_episode_goes_on(client, monkeypatch):
    from dispatchlab.integrations.openenv import session

    monkeypatch.setattr(session, "_MOST_QUEUED_SECONDS", 0.05)
    with session._GENERATING, pytest.raises(RuntimeError, match="busy"):
        client.reset()
    assert client.step({"action_type": "get_network_status"}).observation["messages"]


def test_an_mcp_client_cannot_take_a_place_for_ever():
    with serving(SHIPMENT, max_clients=1) as url:
        request = {"jsonrpc": "2.0", "id": 1, "method": "openenv/session/create"}
        assert "no MCP tools" in requests.post(f"{url}/mcp", json=request).json()["error"]["message"]
        with connect(url) as client:
            assert not client.reset().done
