"""Whole `train` commands, on a tiny model."""

import json
import shutil
from itertools import pairwise

import pytest
import torch

from dispatchlab.runs import RunFolder
from tests.conftest import SHORT
from tests.helpers import pack_row, read_rows, write_rows
from tests.tiny import save_tiny, tiny_model
from tests.train.runs import interrupted_after, snapshot, steps_logged, weights

PHASES = ("phase1", "phase2", "phase3", "phase4")
STAGES = ("base", "warmstart", *PHASES)


def test_each_phase_changes_the_weights_that_the_last_one_left(finished):
    for before, after in pairwise(STAGES[1:]):
        change = (weights(finished, after) - weights(finished, before)).abs().max()
        assert 0 < change < 1e-4  # two Adam steps at 4e-5 at most


def test_the_warm_start_and_the_phases_have_rate_factors_of_their_own(finished):
    rates = [json.loads((finished / each / "trainer_arguments.json").read_text()) for each in STAGES[1:4]]
    assert [each["learning_rate"] for each in rates] == pytest.approx([8e-4, 4e-5, 2e-5])


def test_the_warm_start_can_run_alone_and_go_on_from_an_adapter(train, run, finished_once):
    assert train("--phase", "warmstart", "--init-from", finished_once, "--max-steps", 1).code == 0
    assert list(RunFolder(run).results()) == ["base", "warmstart"]
    change = (weights(run, "warmstart") - weights(finished_once, "phase4")).abs().max()
    assert 0 < change < 1e-3  # one Adam step at 8e-4


def test_a_warm_start_cannot_go_on_from_its_own_run(train, finished):
    before, result = snapshot(finished), train("--phase", "warmstart", "--init-from", finished)
    assert (result.code, snapshot(finished)) == (2, before)
    assert "no stage before warmstart has finished" in result.err


def test_each_stage_keeps_its_config_metrics_score_and_transcripts(finished):
    assert list(RunFolder(finished).results()) == list(STAGES)
    for stage in PHASES:
        assert json.loads((finished / stage / "config.json").read_text())["format_version"] == 1
        assert len(read_rows(finished / stage / "transcripts.jsonl")) == 2
        row = read_rows(finished / stage / "metrics.jsonl")[0]
        rewards = {f"rewards/{name}/mean" for name in ("structure", "routing", "communication", "plan_grade")}
        assert {*rewards, "tied_groups", "score", "faults/congested_route"} <= row.keys()


def test_the_same_command_leaves_a_finished_run_alone_and_shows_its_table(train, finished):
    before, result = snapshot(finished), train()
    assert (result.code, snapshot(finished)) == (0, before)
    assert all(word in result.out for word in (*STAGES, "communication"))


def test_another_setting_is_refused_by_name_but_a_memory_setting_is_not(train, finished):
    before, result = snapshot(finished), train("--set", "phase2.learning_rate=1e-3")
    assert (result.code, snapshot(finished)) == (2, before)
    assert "phase2.learning_rate was 5e-05, now 0.001" in result.err
    assert train("--set", "micro_batch=2", "--set", "precision=bf16", "--save-steps", 1).code == 0


def test_restart_moves_the_phase_and_those_after_it_aside(train, finished):
    old = {stage: snapshot(finished / stage) for stage in PHASES}
    assert train("--phase", 3, "--restart", "--set", "phase3.learning_rate=1e-3").code == 0
    (attic,) = (finished / "previous").iterdir()
    assert {stage: snapshot(attic / stage) for stage in PHASES[2:]} == {
        stage: old[stage] for stage in PHASES[2:]
    }
    assert snapshot(finished / "phase2") == old["phase2"]
    assert not (finished / "phase4").exists()


@pytest.mark.slow
def test_a_capped_run_goes_on_to_the_weights_of_an_unbroken_one(train, run, finished_once):
    first = train("--phase", 1, "--max-steps", 1)
    assert "trained first: warmstart" in first.out
    assert steps_logged(run, "warmstart") == steps_logged(run, "phase1") == [1]
    assert "going on from step 1" in train("--phase", 1).out
    assert steps_logged(run, "warmstart") == [1, 2, 3]
    torch.testing.assert_close(weights(run, "phase1"), weights(finished_once, "phase1"), atol=1e-6, rtol=0)
    assert list(run.glob("previous/*/phase1/adapter"))


@pytest.mark.parametrize("beta", [0, 0.1])
@pytest.mark.slow
def test_an_interrupted_phase_goes_on_from_its_last_whole_checkpoint(
    train, finished, tmp_path, monkeypatch, beta
):
    command = ["--phase", 4, "--save-steps", 2, "--set", "phase4.steps=200", "--set", f"phase4.beta={beta}"]
    train(*command, "--restart")
    unbroken = weights(finished, "phase4")

    with interrupted_after(3, monkeypatch):
        assert train(*command, "--restart").code == 130
    (finished / "phase4/checkpoint-3").mkdir()  # as a kill during a save leaves it
    assert "going on from step 2" in train(*command).out
    assert steps_logged(finished, "phase4") == [1, 2, 3, 4]
    torch.testing.assert_close(weights(finished, "phase4"), unbroken, atol=1e-6, rtol=0)


def test_a_run_stopped_during_val_is_scored_without_more_training(train, finished, finished_once):
    (finished / "phase4/result.json").unlink()
    assert train().code == 0
    assert steps_logged(finished, "phase4") == [1, 2]
    assert torch.equal(weights(finished, "phase4"), weights(finished_once, "phase4"))


def test_the_kl_reference_is_the_phase_before_and_not_the_base_model(train, finished):
    assert weights(finished, "phase3").abs().max() > 0
    train("--phase", 4, "--restart", "--set", "phase4.beta=0.1", "--set", "phase4.learning_rate=1e-2")
    first, second = (row["kl"] for row in read_rows(finished / "phase4/metrics.jsonl"))
    assert first < 1e-8 < second


def test_init_from_skips_the_earlier_stages_and_is_remembered(train, run, finished_once):
    assert train("--phase", 2, "--init-from", finished_once, "--max-steps", 1).code == 0
    assert 0 < (weights(run, "phase2") - weights(finished_once, "phase4")).abs().max() < 1e-4
    assert train("--phase", 3, "--max-steps", 1).code == 0
    assert list(RunFolder(run).results()) == ["base", "phase2", "phase3"]


def test_init_from_the_run_itself_can_be_repeated_and_survives_its_source(train, finished):
    command = ["--phase", 2, "--init-from", finished, "--max-steps", 1]
    assert train(*command, "--restart").code == 0
    assert "already holds" in train(*command).out
    shutil.rmtree(finished / "phase1")
    assert "going on from step 1" in train("--phase", 2).out
    assert "moved" not in train("--phase", 1, "--dry-run").out  # phase 2 no longer depends on phase 1


@pytest.mark.slow
def test_a_stage_goes_on_with_other_memory_settings_and_another_precision(train, run):
    train("--phase", 1, "--init-from", "base", "--max-steps", 1)
    torch.save({}, run / "phase1/checkpoint-1/scaler.pt")  # as a run in fp16 leaves it
    changes = ["update=flat", "sampler=flat", "gradient_checkpointing=true", "precision=bf16"]
    assert train("--phase", 1, *(f"--set={each}" for each in changes)).code == 0
    assert steps_logged(run, "phase1") == [1, 2]


def test_a_long_run_of_tied_groups_ends_the_phase_with_advice(train, run):
    hopeless = [
        "--set",
        "phase1.rewards={plan_grade: {}}",
        "--set",
        "max_tied_steps=2",
        "--set",
        "phase1.steps=500",
    ]
    result = train("--phase", 1, "--init-from", "base", *hopeless)
    assert "never succeeds" in result.out
    assert [row["tied_groups"] for row in read_rows(run / "phase1/metrics.jsonl")] == [1, 1]
    assert "already holds" in train("--phase", 1, *hopeless).out


def test_a_task_file_is_split_and_trains_and_its_transcripts_can_be_graded(train, cli, run, tmp_path):
    rows = [pack_row(f"day{number}") for number in range(5)]
    command = ["--curriculum", "pack_route", *SHORT, "--phase", 1, "--max-steps", 1]
    assert train(*command, "--tasks", write_rows(tmp_path / "tasks.jsonl", rows)).code == 0
    (held_out,) = read_rows(run / "phase1/transcripts.jsonl")
    val = write_rows(tmp_path / "val.jsonl", [pack_row(held_out["id"])])
    graded = json.loads(cli("grade", "pack_route", val, run / "phase1/transcripts.jsonl", "--json").out)
    assert graded["episodes"][0]["rewards"] == held_out["rewards"]
    assert (
        train(*command, "--tasks", shutil.copy(tmp_path / "tasks.jsonl", tmp_path / "moved.jsonl")).code == 0
    )
    assert "--tasks was" in train(*command, "--tasks", write_rows(tmp_path / "other.jsonl", rows[1:])).err


@pytest.mark.slow
def test_pack_route_trains_through_all_phases_on_generated_tasks_and_with_tools(train, run, monkeypatch):
    monkeypatch.setattr("dispatchlab.train.planning.task_supply._GENERATED_SAMPLE", 2)
    tools = "[{env: pack_route, tier: easy, mode: tools}]"
    assert (
        train(
            "--curriculum",
            "pack_route",
            "--max-steps",
            1,
            "--set",
            f"phase4.tasks={tools}",
            "--set",
            f"val={tools}",
        ).code
        == 0
    )
    assert list(RunFolder(run).results()) == list(STAGES)
    assert not torch.equal(weights(run, "phase3"), weights(run, "phase4"))
    assert read_rows(run / "phase4/transcripts.jsonl")[0]["mode"] == "tools"


def test_a_run_folder_plays_as_its_newest_adapter(cli, finished):
    def play(path):
        arguments = [
            "--tier",
            "easy",
            "--episodes",
            2,
            "--policy",
            f"model:{path}",
            "-o",
            finished / "out.jsonl",
        ]
        assert cli("eval", "shipment", *arguments).code == 0
        return read_rows(finished / "out.jsonl")

    assert play(finished) == play(finished / "phase4/adapter")
    assert play(finished) != play(json.loads((finished / "base/config.json").read_text())["profile"]["model"])


def test_training_does_not_wait_for_a_wandb_login(train, run, monkeypatch, tmp_path):
    import wandb

    for name in ("WANDB_MODE", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("NETRC", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    wandb.teardown()
    assert train("--phase", 1, "--init-from", "base", "--max-steps", 1).code == 0
    wandb.teardown()
    assert not (run / "phase1/wandb").exists()


class TestRefusedBeforeAnyModelLoads:
    @pytest.fixture(autouse=True)
    def no_weights(self, monkeypatch, finished_once):
        monkeypatch.setattr(
            "dispatchlab.lm.loading.PretrainedModel.load", lambda *_, **__: pytest.fail("a model was loaded")
        )

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["--phase", 5], "--phase 5: expected warmstart, 1"),
            (["--max-steps", 0], "--max-steps"),
            (["--curriculum", "shipmnt"], "did you mean 'shipment'"),
            (["--profile", "missing.yaml"], "missing.yaml: No such file"),
            (["--set", "temperature=0"], "temperature: must be above 0"),
            (["--set", "max_reply_tokens=3"], "max_reply_tokens is 3"),
            (["--set", "phase2.rewards={}"], "phase2.rewards: none with a weight above 0"),
            (["--tasks", "missing.jsonl"], "missing.jsonl: No such file"),
            (["--model", "no/such/model"], "model no/such/model"),
            (["--init-from", "nowhere"], "no adapter is there"),
            (["--output-dir", __file__], "is a file"),
        ],
    )
    def test_bad_flags(self, train, run, arguments, message):
        result = train(*arguments)
        assert (result.code, run.exists()) == (2, False)
        assert message in result.err

    def test_a_phase_that_no_reward_applies_to(self, train, tmp_path):
        tasks = write_rows(tmp_path / "tasks.jsonl", [pack_row("a"), pack_row("b")])
        result = train(
            "--curriculum", "pack_route", "--tasks", tasks, "--set", "phase3.rewards={communication: {}}"
        )
        assert result.code == 2
        assert "phase3.rewards: none with a weight above 0 applies to pack_route" in result.err

    def test_a_task_too_long_for_the_context(self, train, tmp_path):
        result = train("--model", save_tiny(tmp_path / "short", tiny_model(max_position_embeddings=64)))
        assert result.code == 2
        assert "too long" in result.err

    @pytest.mark.parametrize(
        ("file", "content", "message"),
        [
            ("phase1/config.json", "{", "not valid JSON"),
            ("phase1/config.json", None, "has no config.json"),
            ("phase1/result.json", '{"format_version": 99}', "newer dispatchlab"),
            ("phase1/adapter/adapter_model.safetensors", None, "missing from a finished stage"),
        ],
    )
    def test_a_damaged_run_folder(self, train, finished, file, content, message):
        (finished / file).unlink() if content is None else (finished / file).write_text(content)
        result = train()
        assert result.code == 2
        assert message in result.err

    @pytest.mark.parametrize(
        "file",
        [
            "phase3/adapter/adapter_model.safetensors",
            "phase4/checkpoint-2/trainer_state.json",
            "phase4/checkpoint-2/optimizer.pt",
        ],
    )
    def test_damaged_weights_or_state(self, train, finished, file):
        (finished / "phase4/result.json").unlink()
        (finished / file).write_text("{")
        result = train()
        assert result.code == 2
        assert file.rpartition("/")[0] in result.err

    def test_leaving_out_the_warm_start_that_a_phase_grew_from(self, train, finished):
        assert "its starting point was warmstart, now base" in train("--set", "warmstart.steps=0").err

    def test_an_adapter_of_another_rank(self, train, finished_once):
        assert "rank is 16" in train("--init-from", finished_once, "--set", "lora_rank=4").err

    def test_a_dry_run_writes_nothing(self, train, run):
        result = train("--dry-run")
        assert (result.code, run.exists()) == (0, False)
        assert "phase4: 2 steps" in result.out
