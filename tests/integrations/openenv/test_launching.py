"""The `serve` command, and the package that OpenEnv's tools read."""

import signal
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from openenv.cli.__main__ import app as openenv_cli
from openenv.validation.graders import Subject
from openenv.validation.graders.runtime import (
    ObservationSchemaGrader,
    RewardWellFormedGrader,
    StateContractGrader,
)
from openenv.validation.parsers.openenv_yaml import OpenEnvYamlParser
from openenv.validation.runtime.collector import collect_runtime_evidence
from openenv.validation.runtime.contracts import load_runtime_plan
from typer.testing import CliRunner

from dispatchlab.envs import environment_names
from tests.helpers import SHIPMENT, pack_row, write_rows
from tests.integrations.openenv.conftest import connect
from tests.test_docs import blocks

PACKAGE = Path(__file__).parents[3] / "deploy/openenv"


def validate(*arguments):
    return CliRunner().invoke(openenv_cli, ["validate", *map(str, arguments)]).output


@pytest.mark.parametrize("name", environment_names())
def test_the_validator_passes_a_running_server(url_of, name):
    assert "Verdict: PASS" in validate("--url", url_of(name))


def test_the_validator_passes_the_manifest():
    assert "Verdict: PASS" in validate(PACKAGE, "--level", "static")
    assert OpenEnvYamlParser().parse(PACKAGE).version == version("dispatchlab")


def test_the_validators_runtime_checks_pass_without_their_container(url_of, tmp_path):
    manifest = OpenEnvYamlParser().parse(PACKAGE)
    plan = load_runtime_plan(PACKAGE, manifest.execution)
    evidence = collect_runtime_evidence(url_of("shipment"), plan, episode_timeout_s=120)
    subject = Subject(PACKAGE, manifest, None, None, tmp_path, evidence)
    for grader in (ObservationSchemaGrader(), RewardWellFormedGrader(), StateContractGrader()):
        result = grader.run(subject)
        assert result.status.value == "pass", result.evidence


@pytest.mark.slow
def test_serve_listens_on_loopback_and_stops_quietly(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row()])
    command = [Path(sys.executable).with_name("dispatchlab"), "serve", "pack_route", "--port", "0"]
    with subprocess.Popen([*command, "--tasks", tasks], stderr=subprocess.PIPE, text=True) as server:
        try:
            greeting = server.stderr.readline()
            assert greeting.startswith("Serving pack_route at http://127.0.0.1:")
            with connect(greeting.split()[-1]) as client:
                client.reset(task_id="day")
                assert client.step({"reply": '[{"route":["A","B"]},{"route":["C","D"]}]'}).reward == 1
            server.send_signal(signal.SIGINT)
            assert server.communicate(timeout=60)[1].strip() == ""
        finally:
            server.kill()


def test_the_example_in_the_docs(url_of, capsys):
    exec(blocks("openenv.md", "python")[0].replace("http://127.0.0.1:8000", url_of("shipment")), {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("0.0 {'structure':")


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("serve", "shipment", "--port", port)
    assert result.code == 2
    assert f"can't listen on 127.0.0.1, port {port}" in result.err


def test_an_environment_without_a_generator_needs_tasks(cli, monkeypatch):
    monkeypatch.setattr(SHIPMENT, "tiers", ())
    result = cli("serve", "shipment", "--port", 0)
    assert (result.code, "--tasks" in result.err) == (2, True)


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr("dispatchlab.extras.installed_version", lambda _: None)
    result = cli("serve", "shipment", "--port", 0)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert 'pip install ".[openenv]"' in result.err


def test_the_command_line_imports_no_extra():
    script = "import sys, dispatchlab.cli; print({'openenv', 'torch', 'verifiers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
