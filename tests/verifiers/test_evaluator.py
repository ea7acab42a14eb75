"""Verifiers' own evaluator against a model server on loopback."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from dispatchlab.cli import main
from dispatchlab.envs import Problem, Prompt, get_environment, play
from tests.helpers import pack_row, read_rows, write_rows
from tests.servers import mock_server

pytest.importorskip("verifiers.v1", reason="needs its own virtual environment: make test-verifiers")

LOCAL_ONLY = ["--no-push", "--env.agent.runtime.type", "subprocess", "--env.agent.harness.id", "null"]
FULL = Prompt(style="full")
TOOLS = ["get_orders", "get_fleet", "get_travel_times", "check_plan", "submit_plan"]
KEY = {"optimum_s": 987_654, "floor_s": 876_543, "plans": {"optimum": [{"route": ["hidden stop"]}]}}
POOR = [{"route": ["B", "A"]}, {"route": ["D", "C"]}]


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def completion(reply, turn):
    """As a stream of one event. A reply is text, or a list of tool calls."""
    delta = {"role": "assistant", "content": reply}
    if isinstance(reply, list):
        calls = [
            {"index": index, "id": f"call-{turn}-{index}", "type": "function", "function": function}
            for index, function in enumerate(reply)
        ]
        delta = {"role": "assistant", "tool_calls": calls}
    choice = {"index": 0, "delta": delta, "finish_reason": "stop" if "content" in delta else "tool_calls"}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Run `vf-eval` on a model that has a list of replies for each prompt. Gives traces and requests."""
    from verifiers.v1.cli.eval.main import main as vf_eval

    # Verifiers would download uv if it weren't on the path.
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(sys, "argv", ["vf-eval"])

    def run(script, *flags, **taskset):
        requests = []

        def respond(_path, _headers, body):
            requests.append(json.loads(body))
            messages = requests[-1]["messages"]
            turn = sum(message["role"] == "assistant" for message in messages)
            return 200, completion(script(messages[1]["content"])[turn], turn)

        with mock_server(respond) as url:
            model = ["--model", "m", "--client.base-url", f"{url}/v1", "--client.api-key-var", "NO_KEY"]
            output = ["--no-rich", "--output-dir", tmp_path, "--run.name", "run"]
            chosen = [f"--env.taskset.{name}={value}" for name, value in taskset.items()]
            vf_eval(["dispatchlab", *map(str, [*LOCAL_ONLY, *model, *output, *chosen, *flags])])
        traces = [
            trace for episode in read_rows(tmp_path / "run/traces.jsonl") for trace in episode["traces"]
        ]
        assert [trace["errors"] for trace in traces if not trace["ok"]] == []
        return sorted(traces, key=lambda trace: trace["task"]["data"]["idx"]), requests

    return run


@pytest.fixture
def assert_graded_alike(tmp_path, capsys):
    def check(name, tasks, traces):
        answers = write_rows(tmp_path / "answers.jsonl", [trace["info"]["answer"] for trace in traces])
        capsys.readouterr()
        with pytest.raises(SystemExit, match="0"):
            main(["grade", name, str(tasks), str(answers), "--json"])
        for trace, graded in zip(traces, json.loads(capsys.readouterr().out)["episodes"], strict=True):
            shaping = {key: {"score": value, "weight": 0} for key, value in graded["rewards"].items()}
            assert trace["rewards"] == {"score": {"score": graded["score"], "weight": 1}, **shaping}
            assert trace["metrics"] == {
                k: value for k, value in graded["metrics"].items() if value is not None
            }

    return check


@pytest.mark.parametrize("name", ["shipment", "pack_route", "courier"])
def test_each_taskset_has_the_loops_messages_and_grades_scores(evaluate, assert_graded_alike, tmp_path, name):
    environment = get_environment(name)
    tier = environment.tiers[0]
    tasks = [environment.task(tier, "test", index, seed=4) for index in range(2)]
    transcripts = [
        play([Problem(environment, task, environment.modes[0], FULL)], environment.policies[policy])[0]
        for task, policy in zip(tasks, ["reference", "idle"], strict=True)
    ]
    script = {each.messages[1]["content"]: each.replies for each in transcripts}
    traces, requests = evaluate(script.get, environment=name, tier=tier, split="test", seed=4, count=2)
    assert [trace["info"]["answer"]["replies"] for trace in traces] == list(script.values())
    for transcript in transcripts:
        assert list(transcript.messages[:-1]) in [request["messages"] for request in requests]
    assert [trace["rewards"]["score"]["score"] for trace in traces] == [1, 0]
    file = write_rows(tmp_path / "tasks.jsonl", [task.model_dump(mode="json") for task in tasks])
    assert_graded_alike(name, file, traces)


def test_the_five_tools_on_a_data_set(evaluate, assert_graded_alike, tmp_path):
    check, submit = call("check_plan", vans=POOR), call("submit_plan", vans=POOR)
    look_up = [call("get_orders"), call("get_fleet"), call("get_travel_times", locations=["B", "DEPOT"])]
    misspelt = [call("submit_plan", vans=[{"stops": ["A"]}]), call("submit_plan", vans=7)]
    scripts = {
        2: [look_up, misspelt, '{"name":"get_fleet"}', [check], [submit, call("submit_plan", vans=[])]],
        3: [[check]] * 11 + [[call("dance")]] * 30,
    }
    rows = [pack_row(f"fleet-of-{vans}", vans=vans) | {"reference": KEY} for vans in scripts]
    data_set = tmp_path / "data_set"
    data_set.mkdir()
    tasks = write_rows(data_set / "rows.jsonl", rows)
    card = "---\nconfigs:\n- config_name: v1\n  data_files:\n  - {split: test, path: rows.jsonl}\n---\n"
    (data_set / "README.md").write_text(card)

    def script(prompt):
        return scripts[int(prompt.split()[4])]

    traces, requests = evaluate(script, environment="pack_route", mode="tools", tasks=f"{data_set}:v1:test")
    assert {tool["function"]["name"] for tool in requests[0]["tools"]} == set(TOOLS)
    careful, endless = ([node["message"] for node in trace["nodes"]] for trace in traces)
    results = [message["content"] for message in careful[2:] if message["role"] != "assistant"]
    assert results[:4] == [
        "Litres by stop, largest first\nS03 6\nS01 5 = P01 3, P02 2\nS02 5\nS04 1",
        "2 vans of 10 l",
        "Seconds to S02 DEPOT\nS02 0 100\nDEPOT 110 0",
        'Error: vans must be a list of {"route":[...]}',
    ]
    assert "valid list" in results[4]
    assert results[5:7] == [
        "2 vans of 10 l",
        "valid, 530 s, 9 checks left\nvan 1: 10 l, 235 s\nvan 2: 7 l, 295 s",
    ]
    assert sum(message["role"] == "assistant" for message in endless) == 40
    assert sum("no checks are left" in (message.get("content") or "") for message in endless) == 1
    assert [trace["metrics"].get("cost_s") for trace in traces] == [530, None]
    assert traces[0]["info"]["answer"]["aliases"]["S02"] == "B"
    assert_graded_alike("pack_route", tasks, traces)
    saved = "".join(path.read_text() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert re.findall(r"(?<![\w.])(?:987654|876543)|hidden stop|optimum", saved + json.dumps(requests)) == []


@pytest.mark.slow
def test_the_tools_on_a_day_with_a_fleet_windows_and_news(evaluate):
    environment = get_environment("pack_route")
    problem = Problem(environment, environment.task("news", "train", 0), "tools", FULL)
    (transcript,) = play([problem], environment.policies["reference"])
    replies = [
        [
            call(each["name"], **each.get("arguments", {}))
            for each in (calls if isinstance(calls, list) else [calls])
        ]
        for calls in map(json.loads, transcript.replies)
    ]
    (trace,), requests = evaluate(
        lambda _: replies, environment="pack_route", mode="tools", tier="news", count=1
    )
    assert trace["rewards"]["score"]["score"] == 1
    assert any((message.get("content") or "").startswith("News.") for message in requests[-1]["messages"])


@pytest.mark.realdata
def test_a_published_task_gets_its_known_grade(evaluate, capsys):
    if not (folder := os.environ.get("DISPATCHLAB_REAL_DATA")):
        pytest.skip("DISPATCHLAB_REAL_DATA is unset; the published tasks are CC BY-NC and not shipped")
    tasks = Path(folder) / "pack_route/v0-test.jsonl"
    reply = json.dumps(read_rows(tasks)[0]["reference"]["plans"]["ffd"])
    (trace,), _ = evaluate(lambda _: [reply], "-n", 1, environment="pack_route", tasks=tasks)
    assert round(trace["rewards"]["score"]["score"], 4) == 0.5529
    assert "CC BY-NC 4.0" in capsys.readouterr().err
