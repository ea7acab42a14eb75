"""What users stored with the first release opens whole. `v1/` was written by that release: never edit it."""

import json
import shutil
from pathlib import Path

import pytest

from dispatchlab.config import load_curriculum, load_profile, loading
from dispatchlab.runs import RunFolder
from dispatchlab.train.planning.recipe import Recipe
from dispatchlab.train.planning.request import Request
from tests.helpers import read_rows
from tests.test_install import python, with_path
from tests.train.runs import snapshot, steps_logged, weights

V1 = Path(__file__).with_name("v1")
SETTINGS = "precision=fp32 val_tasks=1 lora_rank=2 warmstart.steps=8 steps=100 phase2.steps=50"
SETTINGS += " phase2.beta=0.1 max_reply_tokens=200 max_episode_tokens=1400"
COMMAND = ["train", "--profile", "cpu", "--model", V1 / "model", "--phase", 2, "--save-steps", 2]
COMMAND += [f"--set={each}" for each in SETTINGS.split()]


@pytest.fixture
def stored(run):
    """Cut off in step 4 of phase 1. Its model stops at any bracket, so no corrected score touches it."""
    shutil.copytree(V1 / "run", run)
    for path in run.rglob("*config.json"):
        path.write_text(path.read_text().replace("/tmp/stored/model", str(V1 / "model")))
    return run


@pytest.fixture
def other_shipped_recipes(monkeypatch):
    read = loading._read

    def changed(folder, *rest):
        data = read(folder, *rest)
        if folder == "profiles":
            return data | {"rate_factor": 9, "tasks_per_step": 3, "prompt": "full"}
        phase = {"tasks": data["val"], "steps": 1, "learning_rate": 0.5, "rewards": {"plan_grade": {}}}
        return {key: data[key] for key in ("name", "val", "warmstart")} | {"seed": 5, "phases": [phase] * 2}

    monkeypatch.setattr(loading, "_read", changed)


@pytest.mark.slow
def test_a_cut_off_run_goes_on_with_its_own_recipe_to_the_weights_that_its_release_reached(
    cli, stored, other_shipped_recipes
):
    finished = snapshot(stored / "warmstart")
    result = cli(*COMMAND, "--output-dir", stored)
    assert result.code == 0, result.err
    assert "keeps its own recipe" in result.out and "phase1: going on from step 2" in result.out
    assert (snapshot(stored / "warmstart"), steps_logged(stored, "phase1")) == (finished, [1, 2, 3, 4])
    # Adam turns the rounding of a tiny gradient into a large part of a step, so single weights can't be held.
    for before, stage in (("warmstart", "phase1"), ("phase1", "phase2")):
        ours, theirs = weights(stored, stage), weights(V1 / "reached", stage)
        assert (ours - theirs).norm() < 1e-3 * (theirs - weights(stored, before)).norm()


def test_restarting_one_phase_redoes_no_earlier_stage(cli, stored, other_shipped_recipes):
    lines = cli(*COMMAND, "--output-dir", stored, "--restart", "--dry-run").out
    assert "warmstart: finished" in lines and "phase1: 4 steps, 2 done" in lines


def test_a_restarted_phase_still_compares_whole_episodes_of_the_experts_pupil(stored):
    request = Request(
        "shipment", "cpu", [f"model={V1 / 'model'}"], output_dir=stored, phase="2", restart=True
    )
    curriculum = Recipe.load(request).as_stored_in(RunFolder(stored), request).curriculum
    assert (curriculum.name, curriculum.warmstart.teacher) == ("shipment", None)
    assert curriculum.phase2 == load_curriculum("shipment_first_fit").phase2


def test_the_run_gives_a_report_an_export_and_a_policy(cli, stored, tmp_path):
    assert cli("report", stored).code == 0
    assert "phase1 is unfinished after 3 steps" in (stored / "report.html").read_text()
    assert cli("export", stored, "--adapter", "-o", tmp_path / "out").code == 0
    assert "after warmstart" in (tmp_path / "out/README.md").read_text()
    flags = ["--tasks", stored / "base/shipment-tasks.jsonl", "--policy", f"model:{stored}"]
    assert (
        cli("eval", "shipment", *flags, "--max-reply-tokens", 200, "-o", tmp_path / "played.jsonl").code == 0
    )
    (now,), (then,) = read_rows(tmp_path / "played.jsonl"), read_rows(stored / "warmstart/transcripts.jsonl")
    assert now["messages"][:3] == then["messages"][:3]


@pytest.mark.parametrize("answers", ["answers", "transcripts"])
@pytest.mark.parametrize("env", ["shipment", "pack_route", "courier"])
def test_task_and_answer_files_get_their_grades(cli, env, answers):
    files = [next(V1.glob(f"files/{env}-{kind}.*")) for kind in ("tasks", answers)]
    episodes = json.loads(cli("grade", env, *files, "--json").out)["episodes"]
    assert [each["score"] for each in episodes] == pytest.approx([1, 1])


def test_a_curriculum_and_a_profile_keep_their_meaning():
    curriculum, profile = (
        load_curriculum(str(V1 / "files/curriculum.yaml")),
        load_profile(str(V1 / "files/profile.yaml")),
    )
    assert [stage.name for stage in curriculum.phases] == ["phase1", "phase2", "phase3", "phase4"]
    assert {each.env for each in curriculum.phase4.tasks} == {"shipment", "pack_route", "courier"}
    assert (profile.backend, profile.prompt, profile.step_factor) == ("unsloth", "terse", 0.2)


@pytest.mark.slow
def test_a_plug_in_environment_is_played_audited_and_trained(tmp_path):
    shutil.copytree(V1 / "plugin", tmp_path, dirs_exist_ok=True)
    python(
        "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "site", ".", cwd=tmp_path
    )

    def run(*arguments):
        return python("-m", "dispatchlab", *arguments, cwd=tmp_path, env=with_path(tmp_path / "site"))

    assert (
        json.loads(run("eval", "loading_bay", "--tier", "hard", "--policy", "reference", "--json"))["score"]
        == 1
    )
    assert "Passed" in run("audit", "loading_bay", "--curriculum", "loading.yaml", "--mutants", 20)
    flags = ["--profile", "cpu", "--model", V1 / "model", "--max-steps", 1, "--set", "val_tasks=1"]
    assert "phase4" in run("train", "--curriculum", "loading.yaml", *flags)
