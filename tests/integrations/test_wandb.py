import json
import os
import re
import struct

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from dispatchlab.config import load_curriculum
from dispatchlab.integrations.dashboard import build_workspace
from tests.conftest import QUICK
from tests.servers import mock_server
from tests.test_install import python

OWN = [
    "--set",
    f"rewards.short.function={QUICK[1].replace('quick.yaml', 'house.py')}:short",
    "--set",
    "val_steps=1",
]


def records(path):
    """An offline run is a LevelDB log: blocks of 32 KiB, with seven bytes before each piece of a record."""
    content, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if (room := -at % 32768) in range(1, 7):
            at += room
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pieces, at = pieces + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    wandb.teardown()
    yield
    wandb.teardown()


def test_a_stage_is_one_grouped_run_that_has_every_panels_keys(train, run, offline):
    for cap in (1, 2):
        assert train("--phase", 1, "--max-steps", cap, "--set", "warmstart.steps=7", *OWN).code == 0
    wandb.teardown()
    stored = [list(records(path)) for path in sorted(run.glob("*/wandb/offline-run-*/*.wandb"))]
    first, resumed, warm = (next(each.run for each in file if each.HasField("run")) for file in stored)
    assert first.run_id == resumed.run_id != warm.run_id
    assert (first.display_name, warm.display_name) == ("phase1", "warmstart")
    assert first.run_group == warm.run_group == run.name
    items = [item for each in stored[0] for item in each.history.item]
    keys = {item.key or item.nested_key[0] for item in items}
    curriculum = load_curriculum(QUICK[1], OWN[1::2])
    assert "train/rewards/short/mean" in keys
    for panel in (
        panel for section in build_workspace("me", "p", curriculum).sections for panel in section.panels
    ):
        wanted = [*(getattr(panel, "y", None) or ()), *getattr(panel, "metrics", ())]
        wanted += [getattr(panel, name) for name in ("x", "table_name") if hasattr(panel, name)]
        assert wanted and set(wanted) <= keys
        assert any(re.search(getattr(panel, "metric_regex", None) or "", key) for key in keys)
    table = json.loads(next(run.glob("phase1/wandb/offline-run-*/files/media/table/val/*.json")).read_text())
    assert "assistant: " in table["data"][0][-1]


def test_the_dashboard_is_saved_through_the_real_client(tmp_path):
    saved = []

    def graphql(path, headers, body):
        request = json.loads(body or "{}")
        if "upsertView" in request.get("query", ""):
            saved.append(request["variables"])
            view = {"id": "1", "name": "nw-abc-v", "updatedAt": "2026-01-01T00:00:00"}
            return 200, {"data": {"upsertView": {"view": view, "inserted": True}}}
        viewer = {"id": "1", "entity": "me", "username": "me", "flags": "{}", "teams": {"edges": []}}
        return 200, {"data": {"viewer": viewer}}

    with mock_server(graphql) as url:
        settings = {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "online"}
        settings |= {"WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path), "WANDB_DIR": str(tmp_path)}
        script = "from dispatchlab.cli import main; main()"
        out = python("-c", script, "dashboard", "--project", "p", env=os.environ | settings, timeout=120)
    assert "/me/p?nw=abc" in out
    assert "train/tied_groups" in json.dumps(saved)


def test_without_a_login_the_dashboard_says_so_and_can_still_be_listed(cli, monkeypatch, tmp_path):
    for name in ("WANDB_MODE", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("NETRC", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    wandb.teardown()
    assert "wandb login" in cli("dashboard").err
    wandb.teardown()
    assert "faults/spam_message" in cli("dashboard", "--dry-run").out
