"""Servers that differ in what they accept, and in the shape of their answers."""

import json
from threading import Event
from typing import NamedTuple

import pytest

from dispatchlab.cli import output
from dispatchlab.envs import Problem, Prompt, Script
from dispatchlab.evaluation import evaluate
from dispatchlab.integrations.native_tools import native_tools
from tests.helpers import PACK_ROUTE, SHIPMENT, pack_row, read_rows, replay, shipment_problems, write_rows
from tests.servers import mock_server

VANS = [{"route": ["A", "B"]}, {"route": ["C", "D"]}]
PLAN = json.dumps(VANS)
TOOLS = ("--mode", "tools")


class Played(NamedTuple):
    code: int
    report: dict
    err: str
    requests: list


def answer(finish="stop", **message):
    return 200, {"choices": [{"finish_reason": finish, "message": {"role": "assistant", **message}}]}


def refusal(message, param=None):
    return 400, {"error": {"message": message, "param": param}}


def call(name, arguments, **more):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"type": "function", "function": {"name": name, "arguments": text}, **more}


SUBMIT = answer("tool_calls", content=None, tool_calls=[call("submit_plan", {"vans": VANS}, id="last")])


@pytest.fixture
def play(cli, tmp_path):
    """Evaluate two days, one request at a time, on a server that maps a request to its response."""
    tasks = write_rows(tmp_path / "days.jsonl", [pack_row("monday"), pack_row("tuesday")])

    def run(respond, *flags):
        requests = []

        def record(path, headers, body):
            requests.append(json.loads(body))
            return respond(requests[-1])

        with mock_server(record) as url:
            policy = ["--policy", "openai:m", "--base-url", url, "--concurrency", 1, "--retries", 0]
            files = ["--tasks", tasks, "-o", tmp_path / "played.jsonl"]
            result = cli("eval", "pack_route", *files, *policy, "--json", *flags)
        return Played(result.code, json.loads(result.out), result.err, requests)

    return run


def fixed_temperature(request):
    if request.get("temperature", 1) != 1:
        return refusal("this model takes only its default temperature", "temperature")


def new_limit_name(request):
    if "max_tokens" in request:
        return refusal("this model takes max_completion_tokens, not max_tokens", "max_tokens")


def no_tools(request):
    if "tools" in request:
        return refusal('"auto" tool choice requires --enable-auto-tool-choice to be set')


@pytest.mark.parametrize(
    ("checks", "kept"),
    [
        ([fixed_temperature], {"max_tokens", "tools"}),
        ([new_limit_name], {"temperature", "max_completion_tokens", "tools"}),
        ([no_tools], {"temperature", "max_tokens"}),
        ([no_tools, new_limit_name, fixed_temperature], {"max_completion_tokens"}),
    ],
)
def test_a_refused_parameter_is_worked_round_once_and_the_user_is_told(play, checks, kept):
    def respond(request):
        submit = json.dumps({"name": "submit_plan", "arguments": {"vans": VANS}})
        return next(filter(None, (check(request) for check in checks)), answer(content=submit))

    played = play(respond, *TOOLS, "--max-reply-tokens", 99)
    assert (played.code, played.report["score"], len(played.requests)) == (0, 1, 2 + len(checks))
    last = played.requests[-1]
    assert last.keys() - {"model", "messages"} == kept
    assert (last.get("max_tokens") or last["max_completion_tokens"]) == 99
    assert played.err.count("refuses") == len(checks)


@pytest.mark.parametrize(
    "complaint", ["max_tokens must be at most 8", "'max_tokens' or 'max_completion_tokens' is too large: 99"]
)
def test_a_limit_that_is_too_high_is_never_dropped(play, complaint):
    played = play(
        lambda request: refusal(complaint) if "max_tokens" in request else answer(content=PLAN),
        *("--max-reply-tokens", 99),
    )
    assert (played.code, played.report["score"]) == (1, None)
    assert "max_tokens" in played.report["failures"]["monday"]


def test_an_error_that_names_a_parameter_in_passing_changes_no_later_request(play):
    responses = iter([refusal("too long for temperature 0"), refusal("too long"), answer(content=PLAN)])
    played = play(lambda _: next(responses))
    assert list(played.report["failures"]) == ["monday"]
    assert (played.requests[-1]["temperature"], "refuses" in played.err) == (0, False)


@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"type": "text", "text": PLAN[:9]}, {"type": "text", "text": PLAN[9:]}]},
        {"content": [PLAN], "tool_calls": []},
        {"content": [{"type": "text", "text": PLAN}, {"type": "reasoning", "text": '[{"route":["A"]}]'}]},
        {"content": [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": PLAN}]},
        {"content": PLAN, "reasoning_content": "Pair the near stops."},
    ],
)
def test_the_answer_is_found_in_every_shape(play, tmp_path, message):
    played = play(lambda _: answer(**message))
    assert (played.report["score"], "served model" in played.err) == (1, False)
    assert read_rows(tmp_path / "played.jsonl")[0]["replies"] == [PLAN]


@pytest.mark.parametrize(
    ("response", "cause", "cut_off"),
    [
        (answer("length", content=None, reasoning_content="Pair them, so"), "while still reasoning", 2),
        (answer(content=None, reasoning_content=PLAN), "reasoning and no answer", 0),
        (answer(content="\n", reasoning=PLAN), "reasoning and no answer", 0),
        (answer(content=[{"type": "thinking", "thinking": PLAN}]), "reasoning and no answer", 0),
        (answer(content=""), "an empty reply", 0),
    ],
)
def test_a_reply_with_no_answer_scores_nothing_and_its_cause_is_named(play, response, cause, cut_off):
    played = play(lambda _: response)
    assert (played.report["score"], played.report["cut_off"], played.err.count(cause)) == (0, cut_off, 1)


def test_a_reply_that_was_cut_off_is_its_episodes_last(play):
    played = play(lambda _: answer("length", content="First I will"), *TOOLS)
    assert (played.report["cut_off"], len(played.requests)) == (2, 2)


@pytest.mark.parametrize("flags", [TOOLS, (*TOOLS, "--prompt", "terse"), ()])
def test_a_native_call_is_played_and_its_transcript_grades_alike(play, cli, tmp_path, flags):
    played = play(lambda _: SUBMIT, *flags)
    assert (played.report["score"], len(played.requests)) == (1, 2)
    assert ("tools" in played.requests[0]) == (flags == TOOLS)
    graded = cli("grade", "pack_route", tmp_path / "days.jsonl", tmp_path / "played.jsonl", "--json")
    assert json.loads(graded.out)["episodes"] == played.report["episodes"]


def test_native_calls_get_their_results_in_tool_messages(play):
    calls = [call("get_orders", "", id="a", extra_content={"signature": "s"}), call("get_fleet", {})]
    first = answer("tool_calls", content="Let me look.", reasoning_content="Hm.", tool_calls=calls)
    played = play(lambda request: first if len(request["messages"]) == 2 else SUBMIT, *TOOLS)
    _, _, asked, *results = played.requests[-1]["messages"]
    assert (asked["content"], asked["reasoning_content"]) == ("Let me look.", "Hm.")
    assert asked["tool_calls"][0] == call("get_orders", {}, id="a", extra_content={"signature": "s"})
    ids = [each["id"] for each in asked["tool_calls"]]
    assert [(each["role"], each["tool_call_id"]) for each in results] == [("tool", each) for each in ids]
    assert "Litres by stop" in results[-1]["content"] and "2 vans" in results[-1]["content"]
    assert (played.report["score"], len(set(ids))) == (1, 2)


def test_a_native_call_with_broken_arguments_is_the_models_fault_and_can_be_mended(play):
    broken = answer("tool_calls", tool_calls=[call("submit_plan", '{"vans": [', id="a")])
    played = play(lambda request: broken if len(request["messages"]) == 2 else SUBMIT, *TOOLS)
    _, _, asked, result = played.requests[-1]["messages"]
    assert ("tool_calls" in asked, result["role"], result["content"][:6]) == (False, "user", "Error:")
    assert played.report["score"] == 1


def test_the_tools_on_offer_are_those_that_the_episode_runs():
    task = PACK_ROUTE.task_type.model_validate(pack_row())
    tools = [
        each["function"] for each in native_tools(Problem(PACK_ROUTE, task, "tools", Prompt(style="full")))
    ]
    values = {"vans": VANS, "locations": ["A", "DEPOT"]}
    calls = [
        {"name": tool["name"], "arguments": {key: values[key] for key in tool["parameters"]["properties"]}}
        for tool in tools
    ]
    (results,) = replay(PACK_ROUTE, task, calls, mode="tools").actions
    assert [result.error for result in results] == [None] * 5


def test_a_long_evaluation_shows_its_progress_in_a_log(play, monkeypatch):
    lines, logged = [], Event()
    monkeypatch.setattr(output, "_SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(output, "note", lambda line: (lines.append(line), logged.set()))
    assert play(lambda _: (logged.wait(20), answer(content=PLAN))[1]).code == 0
    assert lines[0].startswith("Playing: 0 of 2 done after 0:00:")


def test_progress_counts_each_episode_as_it_ends():
    reference, counts = SHIPMENT.policies["reference"], []
    first_gives_up = Script(lambda now: reference.reply([now])[0] if now.slot else None)
    evaluate(shipment_problems("easy", 2), first_gives_up, on_progress=counts.append)
    assert list(dict.fromkeys(counts)) == [1, 2]


def test_with_thinking_on_a_long_thought_costs_nothing_in_eval_or_in_grade(play, cli, tmp_path):
    def rewards(report):
        return [each["rewards"] for each in report["episodes"]]

    def thoughtful(_):
        return answer(content=f"<think>{'Let me see. ' * 400}</think>{PLAN}")

    plain = rewards(play(lambda _: answer(content=PLAN)).report)
    assert rewards(play(thoughtful).report) != plain
    assert rewards(play(thoughtful, "--thinking").report) == plain
    graded = cli("grade", "pack_route", tmp_path / "days.jsonl", tmp_path / "played.jsonl", "--json")
    assert rewards(json.loads(graded.out)) == plain
