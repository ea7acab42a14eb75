"""Clients that stall or vanish."""

import json
import logging
import socket
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from select import select

import pytest
import requests

from dispatchlab.integrations.openenv import connections, session
from tests.helpers import SHIPMENT
from tests.integrations.openenv.conftest import connect, serving
from tests.integrations.openenv.test_bad_input import exchange, raw_client

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
HALF_A_HEAD = b"POST /reset HTTP/1.1\r\nHost: loc"
HALF_A_BODY = b'POST /reset HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"seed"'


def open_socket(url, sent=b""):
    client = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)
    client.sendall(sent)
    return client


def read_to_the_end(client):
    return client.makefile("rb").read()


@contextmanager
def logging_server(**options):
    """Its address, and a queue of the lines that it logs."""
    lines, handler = SimpleQueue(), logging.Handler()
    handler.emit = lambda record: lines.put(handler.format(record))
    try:
        with serving(SHIPMENT, **options) as url:
            logging.getLogger("uvicorn.error").addHandler(handler)
            yield url, lines
    finally:
        logging.getLogger("uvicorn.error").removeHandler(handler)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "_MOST_REQUEST_SECONDS", 0.5)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(connections, "_MOST_REQUEST_SECONDS", 600)


def test_a_connection_that_says_nothing_is_closed(impatient):
    with serving(SHIPMENT) as url, open_socket(url) as silent:
        assert silent.recv(1) == b""


@pytest.mark.parametrize("sent", [HALF_A_HEAD, HALF_A_BODY, HEALTH + HALF_A_HEAD, HEALTH + HALF_A_BODY])
def test_a_half_sent_request_times_out_with_one_line(impatient, sent):
    with logging_server() as (url, lines), open_socket(url, sent) as client:
        assert b"HTTP/1.1 408" in read_to_the_end(client)
    assert lines.get_nowait().endswith("did not finish its request in time")
    assert lines.empty()


def test_a_trickle_does_not_put_the_deadline_off(impatient):
    with serving(SHIPMENT) as url, open_socket(url, HALF_A_HEAD) as client:
        for _ in range(200):
            if select([client], [], [], 0.07)[0]:
                break
            client.sendall(b"x")
        else:
            pytest.fail("the server was still listening")


def test_the_deadline_spares_a_websocket_and_a_request_that_is_being_answered(impatient):
    with serving(SHIPMENT) as url, connect(url) as client:
        client.reset(seed=0)
        with session._GENERATING:
            slow = open_socket(url, b"POST /reset HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n")
            with open_socket(url) as later:
                assert later.recv(1) == b""
        with slow:
            assert slow.recv(12) == b"HTTP/1.1 200"
        assert not client.step({"action_type": "end_turn"}).done


@pytest.mark.parametrize("sent", [b"", HALF_A_HEAD, HALF_A_BODY])
def test_stalled_connections_make_room_for_others(patient, sent):
    with serving(SHIPMENT) as url, connect(url) as player, ExitStack() as stack:
        player.reset(seed=0)
        oldest, *_, newest = (stack.enter_context(open_socket(url, sent)) for _ in range(200))
        assert requests.get(f"{url}/health", timeout=60).ok
        assert not player.step({"action_type": "end_turn"}).done
        with connect(url) as newcomer:
            assert not newcomer.reset(seed=0).done
        assert select([oldest, newest], [], [], 0)[0] == [oldest]


@pytest.mark.parametrize("sent", [HALF_A_HEAD, HALF_A_BODY])
def test_a_client_that_drops_within_a_request_costs_one_line(patient, sent):
    with logging_server() as (url, lines):
        open_socket(url, sent).close()
        assert lines.get(timeout=60).endswith("went away in the middle of a request")
    assert lines.empty()


@pytest.mark.parametrize("awaits_an_answer", [False, True])
def test_a_dropped_websocket_costs_one_line(awaits_an_answer):
    with logging_server() as (url, lines), raw_client(url) as websocket:
        exchange(websocket, {"type": "reset"})
        with session._GENERATING:
            if awaits_an_answer:
                websocket.send(json.dumps({"type": "reset"}))
            websocket.socket.shutdown(socket.SHUT_RDWR)
            assert requests.get(f"{url}/health").ok  # by now the server has seen it go
        assert lines.get(timeout=60).endswith("so its episode is freed")
    assert lines.empty()


def test_clients_that_leave_in_good_order_cost_no_line():
    with logging_server() as (url, lines):
        with connect(url) as client, raw_client(url) as websocket:
            client.reset(seed=0)
            exchange(websocket, {"type": "reset"})
        assert requests.get(f"{url}/health").ok
    assert lines.empty()
