"""The examples in the docs run as they stand."""

import ast
import re
import shlex
from importlib import import_module
from pathlib import Path
from statistics import fmean

import pytest

import dispatchlab
from dispatchlab.config import Curriculum, Phase, Profile
from dispatchlab.envs import Problem, play
from dispatchlab.envs.loop import play_on
from dispatchlab.envs.shipment import EndTurn, GetStatus, Reroute
from dispatchlab.envs.shipment.actions import write_reply
from dispatchlab.files import parse_yaml
from dispatchlab.rewards import Rewards
from tests.helpers import SHIPMENT

ROOT = Path(__file__).parents[1]
CONCEPTS_PROBLEM = Problem(SHIPMENT, SHIPMENT.task("easy", "test", 0), "turns")


def text_of(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def test_the_python_example(capsys):
    exec(blocks("python.md", "python")[0], {})
    assert [float(line.split()[0]) for line in capsys.readouterr().out.splitlines()] == [0, 0, 0, 1, 1, 1]


def test_the_hand_written_task():
    task = SHIPMENT.task_type.model_validate_json(blocks("shipment.md", "json")[-1])
    (transcript,) = play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies["reference"])
    assert transcript.facts.outcome.metrics["sla_kept"] == 1


def test_every_config_key_is_documented():
    page = text_of("configuration.md")
    keys = {*Curriculum.model_fields, *Phase.model_fields, *Profile.model_fields} - {"format_version"}
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_the_episode_in_the_concepts_is_the_real_one():
    (transcript,) = play([CONCEPTS_PROBLEM], SHIPMENT.policies["first_fit"])
    real = "".join(f"[{each['role']}]\n{each['content']}\n" for each in transcript.messages)
    assert "".join(blocks("concepts.md", "text")) == real
    assert transcript.facts.outcome.score == 1


def test_the_group_in_the_concepts_has_its_real_rewards():
    phase = parse_yaml((ROOT / "configs/curricula/shipment.yaml").read_text(), "shipment")["phase1"]
    rewards, critic = Rewards.model_validate(phase["rewards"]), SHIPMENT.policies[phase["critic"]]
    actions = [*(Reroute(shipment_id="SHIP-001", new_route=route) for route in ("R5", "R4")), EndTurn()]
    totals = [
        rewards.total(play_on(CONCEPTS_PROBLEM, [write_reply([GetStatus()]), write_reply([each])], critic))
        for each in actions
    ]
    shown = re.findall(r"\| ([\d.]+) \| ([+-][\d.]+) \|", text_of("concepts.md"))
    assert shown == [(f"{total:.2f}", f"{total - fmean(totals):+.2f}") for total in totals]


@pytest.mark.parametrize(
    "start", ["dispatchlab eval shipment --tier easy --episodes 20", "dispatchlab dispatch"]
)
def test_the_tutorial_quotes_real_output(start, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        rf"```sh\n({start}.*?)```\s+```text\n(.*?)```", text_of("tutorial.md"), re.DOTALL
    ).groups()
    printed = cli(*shlex.split(command.replace("\\\n", ""))[1:]).out
    for excerpt in shown.split("…"):
        assert " ".join(excerpt.split()) in " ".join(printed.split())


def public_names():
    yield from dispatchlab._LAZY
    for package in ("envs", "rewards", "train", "envs.shipment", "envs.pack_route", "envs.courier"):
        yield from import_module(f"dispatchlab.{package}").__all__
    for module in ("base", "loop", "formats", "transcript"):
        for node in ast.parse((ROOT / f"envs/{module}.py").read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
                yield node.name


def test_the_python_reference_has_every_public_name():
    named = set(re.findall(r"`(\w+)[`(]", text_of("python.md")))
    assert set(public_names()) - named == set()


def test_the_index_lists_every_page():
    pages = {page.name for page in (ROOT / "docs").glob("*.md")} - {"README.md"}
    assert pages - set(re.findall(r"\(([\w-]+\.md)", text_of("README.md"))) == set()
