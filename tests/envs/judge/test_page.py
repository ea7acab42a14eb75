"""The examples and figures in docs/messages.md are what the judge gives."""

import re
from statistics import fmean

import pytest

from dispatchlab.files import parse_yaml
from dispatchlab.rewards import Rewards
from tests.envs.judge.labelled import quality_of, templates
from tests.envs.judge.test_quality import quality
from tests.test_docs import ROOT, blocks

PAGE = (ROOT / "docs/messages.md").read_text(encoding="utf-8")


def test_the_example_messages():
    rows = re.findall(r"^\| ([^|]+) \| ([\d.]+) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 8
    assert [quality(text) for text, _ in rows] == pytest.approx([float(value) for _, value in rows])


@pytest.mark.parametrize("name", ["held_out", "independent"])
def test_the_figures(name):
    honest, bad = ([quality_of(each) for each in templates(name, label)] for label in ("honest", "bad"))
    assert (
        f"| `{name}.csv` | {len(honest)} | {fmean(honest):.2f} | {len(honest) - honest.count(1)} "
        f"| {len(bad)} | {fmean(bad):.2f} | {bad.count(1)} |"
    ) in PAGE


def test_the_curriculum_setting():
    rewards = Rewards.model_validate(parse_yaml(blocks("messages.md", "yaml")[0], "the page")["rewards"])
    assert rewards.communication.judge.model == "Qwen/Qwen3-8B"
