import json
import socket
import subprocess
import sys
import time
from itertools import count
from threading import Barrier, Event

import pytest

from tests.helpers import read_rows
from tests.servers import free_port, mock_server

KEY = "sk-made-up-for-this-test"
ANSWER = 200, {"choices": [{"message": {"role": "assistant", "content": "WAIT"}}]}


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(url, *flags, model="m", episodes=4):
        policy = ["--policy", f"openai:{model}", "--base-url", f"{url}/v1", "--episodes", episodes]
        result = cli("eval", "courier", "--tier", 1, *policy, "--json", "-o", tmp_path / "out.jsonl", *flags)
        assert KEY not in result.out + result.err + (tmp_path / "out.jsonl").read_text()
        return result.code, json.loads(result.out)

    return run


@pytest.mark.slow
def test_a_real_server_gives_the_replies_that_the_model_gives_here(evaluate, cli, tiny_dir, tmp_path):
    port = free_port()
    serve = ["serve", str(tiny_dir), "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    server = subprocess.Popen([sys.executable, "-m", "transformers.cli.transformers", *serve])
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert server.poll() is None
            time.sleep(0.2)
        code, report = evaluate(
            f"http://127.0.0.1:{port}", "--max-reply-tokens", 8, model=tiny_dir, episodes=3
        )
    finally:
        server.kill()
        server.wait()
    assert (code, len(report["episodes"]), report["failures"]) == (0, 3, {})
    flags = ["--tier", 1, "--episodes", 3, "--max-reply-tokens", 500, "-o", tmp_path / "here.jsonl"]
    cli("eval", "courier", "--policy", f"model:{tiny_dir}", *flags)
    for served, here in zip(
        read_rows(tmp_path / "out.jsonl"), read_rows(tmp_path / "here.jsonl"), strict=True
    ):
        assert served["replies"][0].strip()[:3] == here["replies"][0].strip()[:3] != ""


def test_requests_run_side_by_side_and_carry_the_key(evaluate):
    together = Barrier(4, timeout=20)

    def respond(path, headers, body):
        together.wait()
        return ANSWER if headers["Authorization"] == f"Bearer {KEY}" else (401, {})

    with mock_server(respond) as url:
        assert evaluate(url, "--concurrency", 4, "--retries", 0)[0] == 0


def test_a_passing_fault_is_retried(evaluate):
    calls = count()
    with mock_server(lambda *_: [(429, {}), (503, {}), ANSWER][next(calls) % 3]) as url:
        code, report = evaluate(url, "--concurrency", 1, "--retries", 2)
    assert (code, len(report["episodes"]), next(calls)) == (0, 4, 12)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ((500, {}), "InternalServerError"),
        ((401, {"error": {"message": f"bad key {KEY}"}}), "bad key [key]"),
        ((200, b"<html>"), "no chat completion"),
        ((200, {"choices": []}), "no chat completion"),
        ((200, {"choices": [{"message": {"content": 5}}]}), "no chat completion"),
        ((200, {"choices": [{"message": {"content": None}, "finish_reason": "error"}]}), "broke off"),
        ("hang", "APITimeoutError"),
    ],
)
def test_a_failed_request_is_named_and_never_scored(evaluate, cli, tmp_path, fault, reason):
    calls, over = count(), Event()

    def respond(*_):
        if next(calls) != 1:
            return ANSWER
        return (over.wait(), ANSWER)[1] if fault == "hang" else fault

    with mock_server(respond) as url:
        code, report = evaluate(url, "--concurrency", 1, "--retries", 0, "--timeout", 2)
        over.set()
    assert (code, len(report["episodes"])) == (1, 3)
    assert reason in report["failures"]["courier-1-test-s0-1"]
    cli("tasks", "courier", "--split", "test", "--count", 4, "-o", tmp_path / "test.csv")
    again = cli("grade", "courier", tmp_path / "test.csv", tmp_path / "out.jsonl", "--json")
    assert json.loads(again.out)["episodes"] == report["episodes"]
    assert "1 of 4 tasks are left out" in again.err


def test_a_server_that_refuses_everything_is_soon_left_alone(evaluate):
    calls = count()
    with mock_server(lambda *_: (next(calls), (404, {}))[1]) as url:
        code, report = evaluate(url, episodes=40)
    assert (code, report["score"], len(report["failures"]), next(calls)) == (1, None, 40, 16)


def test_solve_keeps_the_answers_that_came(cli, tmp_path):
    calls = count()
    cli("tasks", "courier", "--count", 3, "-o", tmp_path / "test.csv")
    with mock_server(lambda *_: (400, {}) if next(calls) == 0 else ANSWER) as url:
        flags = ["--policy", "openai:m", "--base-url", url, "-o", tmp_path / "out.jsonl"]
        assert cli("solve", "courier", tmp_path / "test.csv", *flags).code == 1
    assert len(read_rows(tmp_path / "out.jsonl")) == 2


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--base-url", "127.0.0.1:1"],
        ["--base-url", "http://127.0.0.999"],
        ["--base-url", "http://127.0.0.1:port"],
    ],
)
def test_there_is_no_default_server_and_a_bad_address_is_refused(cli, flags):
    result = cli("eval", "courier", "--tier", 1, "--episodes", 1, "--policy", "openai:m", *flags)
    assert (result.code, "--base-url" in result.err) == (2, True)


def test_replies_that_the_server_cut_off_are_counted_everywhere(evaluate, cli, tmp_path):
    calls = count()
    cut_off = 200, {"choices": [{"message": {"content": None}, "finish_reason": "length"}]}
    tasks = tmp_path / "test.csv"
    cli("tasks", "courier", "--split", "test", "--count", 4, "-o", tasks)
    with mock_server(lambda *_: cut_off if next(calls) % 4 == 1 else ANSWER) as url:
        code, report = evaluate(url, "--concurrency", 1)
        flags = ["--policy", "openai:m", "--base-url", url, "--concurrency", 1]
        table = cli("eval", "courier", "--tasks", tasks, "--policy", "idle", *flags)
        solved = cli("solve", "courier", tasks, *flags, "-o", tmp_path / "solved.jsonl")
    assert (code, report["cut_off"], report["comparison"][0]["cut_off"]) == (0, 1, 1)
    assert [each["cut_off"] for each in report["episodes"]] == [False, True, False, False]
    assert table.out.count("4 (1 cut off)") == 1
    assert "1 of 4 episodes ran out of tokens" in solved.err
    for answers in ("out.jsonl", "solved.jsonl"):
        graded = cli("grade", "courier", tasks, tmp_path / answers).out
        assert "courier-1-test-s0-1  (cut off)" in graded
        assert "cut off: 1 of 4 episodes" in graded
