import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.shipment import EndTurn, Reroute
from dispatchlab.envs.shipment.actions import parse_reply
from tests.helpers import PACK_ROUTE, pack_row, replay

DAY = PackRouteTask.model_validate(pack_row())
BEST = [{"route": ["A", "B"]}, {"route": ["C", "D"]}]
MOVE = {"shipment_id": "1042", "new_route": "Ring Road"}


def flat(name, arguments, key="arguments"):
    return json.dumps({"name": name, key: arguments})


def python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def openai(name, arguments):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def each(write, joint="", frame="{}"):
    return lambda calls: frame.format(joint.join(write(*call) for call in calls))


SYNTAXES = {
    "hermes": each(lambda *call: f"<tool_call>\n{flat(*call)}\n</tool_call>", "\nAnd then:\n"),
    "llama json": each(lambda *call: flat(*call, "parameters"), "; ", "<|python_tag|>{}<|eom_id|>"),
    "llama bare": each(lambda *call: flat(*call, "parameters"), "\n"),
    "llama function": each(lambda name, arguments: f"<function={name}>{json.dumps(arguments)}</function>"),
    "llama python": each(python, ", ", "I will call these.\n[{}]"),
    "mistral array": each(flat, ", ", "[TOOL_CALLS] [{}]"),
    "mistral args": each(lambda name, arguments: f"[TOOL_CALLS]{name}[ARGS]{json.dumps(arguments)}"),
    "gemma code": each(python, "\n", "```tool_code\n{}\n```"),
    "openai": lambda calls: json.dumps({"tool_calls": [openai(*call) for call in calls]}),
}


@pytest.mark.parametrize("write", SYNTAXES.values(), ids=SYNTAXES)
def test_several_calls_are_run_in_order(write):
    look = write([("get_fleet", {}), ("get_travel_times", {"locations": ["A"]})])
    transcript = replay(PACK_ROUTE, DAY, look, write([("submit_plan", {"vans": BEST})]), mode="tools")
    assert transcript.messages[3]["content"] == "2 vans of 10 l\nSeconds to S01\nS01 0"
    assert transcript.facts.outcome.score == 1
    actions = parse_reply(write([("reroute_shipment", MOVE), ("end_turn", {})])).actions
    assert actions == (Reroute(**MOVE), EndTurn())


@pytest.mark.slow
@pytest.mark.parametrize(
    "family",
    ["qwen2_5", "qwen3_5_think", "llama3_1", "gptoss", "glm4moe", "deepseekv3", "gemma4", "lfm2_2_5"],
)
def test_calls_are_read_as_real_chat_templates_write_them(family):
    from transformers.utils.chat_template_utils import render_jinja_template

    template = (Path(find_spec("trl").origin).parent / "chat_templates" / f"{family}.jinja").read_text()

    def write(name, arguments):
        call = {"name": name, "arguments": json.dumps(arguments) if family == "deepseekv3" else arguments}
        reply = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call}]}
        messages = [{"role": "user", "content": "THE-TASK"}, reply]
        (text,), _ = render_jinja_template([messages], chat_template=template, bos_token="", eos_token="")
        return text.partition("THE-TASK")[2]

    assert (
        replay(PACK_ROUTE, DAY, write("submit_plan", {"vans": BEST}), mode="tools").facts.outcome.score == 1
    )
    assert parse_reply(write("reroute_shipment", MOVE)).actions == (Reroute(**MOVE),)


def test_a_block_that_cannot_be_read_gets_its_own_error():
    reply = f'<tool_call>{{"name": oops}}</tool_call><tool_call>{flat("get_fleet", {})}</tool_call>'
    error, fleet = replay(PACK_ROUTE, DAY, reply, mode="tools").messages[-1]["content"].splitlines()
    assert (error[:6], fleet) == ("Error:", "2 vans of 10 l")


def test_of_two_submissions_only_the_first_counts():
    reply = SYNTAXES["hermes"]([("submit_plan", {"vans": []}), ("submit_plan", {"vans": BEST})])
    assert replay(PACK_ROUTE, DAY, reply, mode="tools").facts.outcome.score == 0


def test_python_in_a_reply_is_never_run(tmp_path):
    reply = f"[get_fleet(a=open({str(tmp_path / 'made')!r}, 'w'))]"
    assert replay(PACK_ROUTE, DAY, reply, mode="tools").messages[-1]["content"].startswith("Error")
    assert not any(tmp_path.iterdir())
