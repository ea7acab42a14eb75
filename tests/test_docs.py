"""The examples in the docs run as they stand."""

import re
from pathlib import Path

from dispatchlab.config import Curriculum, Phase, Profile
from dispatchlab.envs import Problem, play
from tests.helpers import SHIPMENT

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )


def test_the_python_example(capsys):
    exec(blocks("architecture.md", "python")[0], {})
    assert capsys.readouterr().out.count("'plan_grade': 1.0") == 3


def test_the_hand_written_task():
    task = SHIPMENT.task_type.model_validate_json(blocks("shipment.md", "json")[-1])
    (transcript,) = play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies["reference"])
    assert transcript.facts.outcome.metrics["sla_kept"] == 1


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    keys = {*Curriculum.model_fields, *Phase.model_fields, *Profile.model_fields} - {"format_version"}
    assert [key for key in keys if f"`{key}`" not in page] == []
