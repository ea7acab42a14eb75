"""The shipped sweep, run by the real `wandb agent` against a mock of the service."""

import json
import os
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from dispatchlab.config import load_curriculum
from dispatchlab.train.planning.request import as_overrides
from tests.conftest import QUICK
from tests.servers import mock_server
from tests.test_install import ROOT, python

SWEEP = YAML(typ="safe").load(ROOT / "configs/sweeps/grpo.yaml")


def trial(end):
    """Each parameter at the first or the last end of its range."""
    return {
        key: (each.get("values") or [each["min"], each["max"]])[end]
        for key, each in SWEEP["parameters"].items()
    }


@pytest.mark.parametrize("end", [0, -1])
def test_each_parameter_is_a_setting(end):
    chosen = trial(end)
    curriculum = load_curriculum("shipment", as_overrides(chosen))
    assert curriculum.phase1.learning_rate == chosen["learning_rate"]
    assert curriculum.trainer["loss_type"] == chosen["trainer.loss_type"]


@pytest.mark.slow
def test_each_trial_has_its_own_folder_and_one_run_that_ends_with_the_metric(tiny_dir, tmp_path):
    sweep = SWEEP | {"command": [*SWEEP["command"], *QUICK, "--model", str(tiny_dir), "--max-steps", "1"]}
    waiting = [
        {
            "type": "run",
            "run_id": name,
            "program": "",
            "args": {key: {"value": value} for key, value in trial(end).items()},
        }
        for name, end in (("first", 0), ("second", -1))
    ]
    runs, summaries = set(), {}

    def service(path, headers, body):
        request = json.loads(body) if body and path != "/upload" else {}
        query, variables = request.get("query", ""), request.get("variables") or {}
        if summary := request.get("files", {}).get("wandb-summary.json"):
            summaries[path.split("/")[-2]] = json.loads(summary["content"][-1])
        if "agentHeartbeat" in query:
            idle = not json.loads(variables.get("runState") or "{}")
            commands = [waiting.pop(0)] if idle and waiting else []
            return 200, {"data": {"agentHeartbeat": {"agent": {"id": "1"}, "commands": json.dumps(commands)}}}
        if "createAgent" in query:
            return 200, {"data": {"createAgent": {"agent": {"id": "1"}}}}
        if "upsertBucket" in query:
            runs.add(name := variables.get("name") or variables["id"])
            project = {"id": "1", "name": "dispatchlab", "entity": {"id": "1", "name": "me"}}
            return 200, {"data": {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{url}/upload"} for name in variables["files"]]
            return 200, {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}}
        if "createArtifact" in query:
            return 200, {"data": {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED"}}}}
        found = {
            "id": "1",
            "name": "abc",
            "state": "RUNNING",
            "config": json.dumps(sweep),
            "runs": {"edges": []},
        }
        viewer = {"id": "1", "entity": "me", "username": "me", "flags": "{}", "teams": {"edges": []}}
        return 200, {"data": {"viewer": viewer, "project": {"sweep": found, "artifact": None}}}

    with mock_server(service) as url:
        settings = {
            "WANDB_BASE_URL": url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_MODE": "online",
            "HOME": str(tmp_path),
        }
        settings |= {
            "WANDB_ERROR_REPORTING": "false",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        python(
            "-m",
            "wandb",
            "agent",
            "--count",
            2,
            "me/dispatchlab/abc",
            cwd=tmp_path,
            env=os.environ | settings,
            timeout=400,
        )
    assert runs == {"first", "second"}
    for name, end in (("first", 0), ("second", -1)):
        folder = tmp_path / "runs/quick-tiny/sweep-abc" / name / "phase1"
        assert (
            json.loads((folder / "trainer_arguments.json").read_text())["num_generations"]
            == trial(end)["group_size"]
        )
        (val,) = json.loads((folder / "result.json").read_text())["val"].values()
        assert summaries[name][SWEEP["metric"]["name"]] == val["score"]
        assert summaries[name]["val/structure"] == pytest.approx(val["rewards"]["structure"])
        assert summaries[name]["train/global_step"] == 2  # the warm start's step, and the phase's
