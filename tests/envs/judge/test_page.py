"""The examples and figures in docs/messages.md are what the judge gives."""

import re

import pytest

from dispatchlab.files import parse_yaml
from dispatchlab.rewards import Rewards
from tests.envs.judge.labelled import mean_quality, quality_of, templates
from tests.envs.judge.test_quality import quality
from tests.test_docs import ROOT, blocks

PAGE = (ROOT / "docs/messages.md").read_text(encoding="utf-8")


def test_the_example_messages():
    rows = re.findall(r"^\| ([^|]+) \| ([\d.]+) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 8
    assert [quality(text) for text, _ in rows] == pytest.approx([float(value) for _, value in rows])


def test_the_figures():
    for label in ("honest", "bad"):
        assert (
            f"| {label} | {len(templates('held_out', label))} | {mean_quality('held_out', label):.2f} |"
            in PAGE
        )
    missed = sum(quality_of(template) == 1 for template in templates("held_out", "bad"))
    assert f"Of the bad messages, {missed} earn full marks" in " ".join(PAGE.split())


def test_the_curriculum_setting():
    rewards = Rewards.model_validate(parse_yaml(blocks("messages.md", "yaml")[0], "the page")["rewards"])
    assert rewards.communication.judge.model == "Qwen/Qwen3-8B"
