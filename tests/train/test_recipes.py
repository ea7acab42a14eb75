"""A user's own prompt, phases, teacher, TRL arguments and LoRA."""

import json
from pathlib import Path

import pytest
import torch

from dispatchlab.adapters import recorded_prompt
from dispatchlab.config import load_curriculum
from dispatchlab.envs import Prompt
from dispatchlab.errors import InputError
from dispatchlab.runs import RunFolder, find_weights
from dispatchlab.train.planning.plan import plan_run
from dispatchlab.train.planning.request import Request
from dispatchlab.train.trl_adapter.tree_trainer import TreeTrainer
from tests.conftest import QUICK
from tests.helpers import PHASES, read_rows, write_rows
from tests.train.runs import stage_run, steps_logged, weights

PHASE1 = ["--phase", 1, "--init-from", "base"]
PHASE = {
    "tasks": [{"env": "shipment", "tier": "easy"}],
    "steps": 1,
    "learning_rate": 1e-4,
    "rewards": {"structure": {}},
}


def plan(run, *settings, **options):
    return plan_run(Request(QUICK[1], QUICK[3], settings, output_dir=run, **options))


def test_the_system_prompt_reaches_every_stage_and_stays_with_the_adapter(train, cli, run, tmp_path):
    text = "You work for Acme: be brief. #1 rule:\n{rules}"
    planned = plan(run, f"system_prompt={text}")
    for messages in (
        planned.teacher[0].messages,
        planned.supply.stream(PHASES[3])[0].prompt.opening(episode(planned)),
    ):
        assert messages[0]["content"] == text.replace("{rules}", episode(planned).opening()[0]["content"])
    assert train("--phase", "warmstart", "--max-steps", 1, "--set", f"system_prompt={text}").code == 0
    assert cli("export", run, "-o", tmp_path / "merged").code == 0
    assert (
        recorded_prompt(run / "warmstart/adapter")
        == recorded_prompt(tmp_path / "merged")
        == Prompt(system=text)
    )
    cli(
        "eval",
        "shipment",
        "--tier",
        "easy",
        "--episodes",
        1,
        "--policy",
        f"model:{run}",
        "-o",
        tmp_path / "out.jsonl",
    )
    for path in (run / "warmstart/transcripts.jsonl", tmp_path / "out.jsonl"):
        assert read_rows(path)[0]["messages"][0]["content"].startswith("You work for Acme")
    assert "system_prompt was" in train("--phase", "warmstart").err


def episode(planned):
    problem = planned.supply.stream(PHASES[3])[0]
    return problem.environment.start(problem.task, problem.mode)


@pytest.mark.slow
def test_eleven_phases_train_in_their_order_and_one_more_can_be_added(train, cli, run):
    def with_phases(count):
        return train("--set", f"phases={json.dumps([PHASE] * count)}", "--set", "val_tasks=1")

    assert with_phases(10).code == 0
    assert "phase10: finished" in with_phases(11).out
    assert list(RunFolder(run).results())[-3:] == ["phase9", "phase10", "phase11"]
    assert find_weights(str(run)) == str(run / "phase11/adapter")
    assert cli("report", run).code == 0
    assert "<th>phase11" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"phases": []}, "phase1 is missing"),
        ({"phase1": PHASE, "phase3": PHASE}, "phase2 is missing"),
        ({"phases": [PHASE], "phase1": PHASE}, "has both `phases` and `phase1`"),
        ({"phases": PHASE}, "phases: must be a list"),
        ({"phases": [PHASE, PHASE | {"steps": 0}]}, "phase2.steps"),
        ({"phase": [PHASE]}, "did you mean 'phases'"),
    ],
)
def test_phases_that_do_not_add_up_are_refused(tmp_path, keys, message):
    recipe = {"val": PHASE["tasks"], "warmstart": {"steps": 0, "learning_rate": 1}, **keys}
    (tmp_path / "mine.yaml").write_text(json.dumps(recipe))
    with pytest.raises(InputError, match=message):
        load_curriculum(str(tmp_path / "mine.yaml"))


def test_a_policy_can_teach(run):
    replies = [each["content"] for each in plan(run, "warmstart.teacher=idle").teacher[0].messages[2::2]]
    assert set(replies) == {'[{"action_type":"end_turn"}]'}


def test_a_file_of_transcripts_teaches_as_the_policy_that_played_them_would(train, run, tmp_path):
    one_step = ["--phase", "warmstart", "--max-steps", 1, "--set", "warmstart.steps=7"]
    rows = [
        {"messages": plan(run, "warmstart.teacher=reference").teacher[0].messages},
        {"failure": "time-out"},
    ]
    file = ["--set", f"warmstart.teacher={write_rows(tmp_path / 'played.jsonl', rows)}"]
    assert "1 rows are failed requests" in train(*one_step, *file).out
    train(*one_step, "--set", "warmstart.teacher=reference", "--output-dir", tmp_path / "policy")
    assert torch.equal(weights(run, "warmstart"), weights(tmp_path / "policy", "warmstart"))
    write_rows(tmp_path / "played.jsonl", rows[:1] * 2)
    assert "warmstart.teacher was a set with digest" in train(*one_step, *file).err


def test_what_eval_writes_can_teach_and_its_dangers_are_named(cli, run, tmp_path):
    def notes(split, *settings):
        tasks, played = tmp_path / "tasks.jsonl", tmp_path / "played.jsonl"
        cli("tasks", "shipment", "--tier", "easy", "--split", split, "--count", 2, "-o", tasks)
        cli("eval", "shipment", "--tasks", tasks, "--policy", "first_fit", "-o", played)
        return " ".join(plan(run, f"warmstart.teacher={played}", *settings).notes)

    assert notes("train") == ""
    assert "won't show it" in notes("train", "system_prompt=Be brief.")
    assert "tasks of the test split" in notes("test")
    with pytest.raises(InputError, match="holds the val task"):
        notes("val")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[{"messages": []}]], "row 1: must be one object"),
        ([{"messages": [{"role": "User", "content": "x"}]}], "messages.0.role: .* not 'User'"),
        ([{"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}], "has `tool_calls`"),
        ([], "holds no transcripts"),
        ([{"id": "a", "replies": ["x"]}], "row 1: has no `messages`"),
        ([{"messages": [{"role": "user", "content": "x"}]}], "row 1: messages: .* take turns"),
        ([{"messages": [{"role": "user", "content": None}]}], "row 1: messages.0.content"),
    ],
)
def test_a_bad_file_of_transcripts_is_refused(run, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        plan(run, f"warmstart.teacher={write_rows(tmp_path / 'played.jsonl', rows)}")


def test_trls_and_pefts_arguments_reach_them_and_a_phases_own_come_last(tiny_dir, run, tmp_path):
    recipe = tmp_path / "mine.yaml"
    blocks = "trainer: {loss_type: grpo, optim: adafactor, lr_scheduler_type: cosine, report_to: wandb}\n"
    blocks += "lora: {r: 4, use_rslora: true, target_modules: [q_proj], task_type: CAUSAL_LM}\n"
    recipe.write_text(Path(QUICK[1]).read_text() + blocks)
    trainer = stage_run(
        "phase2", tiny_dir, run, "phase2.trainer.loss_type=dr_grpo", curriculum=recipe
    ).build_trainer()
    assert (trainer.loss_type, trainer.args.optim, trainer.args.lr_scheduler_type) == (
        "dr_grpo",
        "adafactor",
        "cosine",
    )
    lora = trainer.model.peft_config["default"]
    assert (lora.r, lora.lora_alpha, lora.use_rslora, lora.target_modules) == (4, 8, True, {"q_proj"})
    warm = stage_run(
        "warmstart", tiny_dir, run, "warmstart.trainer.weight_decay=0.1", curriculum=recipe
    ).build_trainer()
    assert (warm.args.weight_decay, warm.args.lr_scheduler_type) == (0.1, "linear")


def test_a_set_of_trainer_overrules_a_phases_own_and_report_to_reaches_the_warm_start(run):
    settings = [
        "phase1.trainer={loss_type: grpo, epsilon: 0.1}",
        "trainer.loss_type=bnpo",
        "trainer.report_to=none",
    ]
    _, warm, first, *_ = (each.config.trainer for each in plan(run, *settings).stages)
    assert (warm, first) == (
        {"report_to": "none"},
        {"loss_type": "bnpo", "epsilon": 0.1, "report_to": "none"},
    )
    assert plan(run, *settings, "trainer={}").stages[2].config.trainer == {}


def test_warm_up_steps_alone_give_a_warm_up(tiny_dir, run):
    trainer = stage_run("phase1", tiny_dir, run, "trainer.warmup_steps=2").build_trainer()
    trainer.create_optimizer_and_scheduler(4)
    assert trainer.lr_scheduler.get_last_lr()[0] == 0


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("trainer.los_type=grpo", "did you mean 'loss_type'"),
        ("trainer.loss_type=dappo", "did you mean 'dapo'"),
        ("trainer.epsilon_high=high", "epsilon_high: Input should be a valid number"),
        ("trainer.num_iterations=0", "above 0"),
        ("trainer.optim=adamant", "adamant"),
        ("trainer.lr_scheduler_type=cosine_with_min_lr", "min_lr"),
        ("trainer.report_to=tensorbored", "tensorbored"),
        ("trainer.top_p=0.9", "top_p: can't be set here, since we sample"),
        ("trainer.num_generations=8", "since the phase's `group_size` sets it"),
        ("warmstart.trainer.epsilon_high=0.3", "warmstart.trainer: unknown key"),
        ("warmstart.teacher=first_fitt", "did you mean 'first_fit'"),
        ("lora.alpha=8", "lora: unknown key 'alpha'"),
        ("lora.r=0", "lora.r: must be a whole number"),
        ("lora.lora_dropout=2", "lora_dropout"),
        ("lora.bias=all", "lora.bias: can't be set here, since"),
        ("lora.init_lora_weights=pissa", "unchanged base model"),
        ("lora.target_modules=[q_proj, v_prog]", "did you mean 'v_proj'"),
        ("lora.target_modules=lm_head", "matches lm_head"),
        ("warmstart.trainer.loss_type=dapo", "can't be set for the warm start"),
        ("trainer.log_level=loud", "unknown value 'loud'"),
        ("trainer.neftune_noise_alpha=5", "disagree"),
        ("trainer.epsilon=-1", "at least 0"),
        ("lora={r: 3, init_lora_weights: orthogonal}", "even ranks"),
        ("lora.layers_to_transform=0", "needs a list of target_modules"),
        ("lora.rank_pattern={q_prog: 2}", "q_prog"),
        ("lora.exclude_modules=[q_prog]", "q_prog"),
        ("phase5.steps=1", "the curriculum ends with phase4"),
    ],
)
def test_a_bad_key_exits_2_before_any_model_loads(train, run, monkeypatch, setting, message):
    monkeypatch.setattr("dispatchlab.lm.loading.PretrainedModel.load", lambda *_, **__: pytest.fail("loaded"))
    result = train("--set", setting)
    assert (result.code, run.exists()) == (2, False)
    assert message in result.err


def test_an_imported_adapter_never_overrules_the_lora_block_in_silence(train, finished_once):
    assert "another lora.use_dora" in train("--init-from", finished_once, "--set", "lora.use_dora=true").err


@pytest.mark.parametrize(
    "arguments",
    [
        "{importance_sampling_level: sequence, num_iterations: 2}",
        "{loss_type: vespo}",
        "{top_entropy_quantile: 0.2}",
    ],
)
def test_what_the_tree_cannot_compute_exactly_runs_flat_and_says_so(train, tiny_dir, run, arguments):
    setting = f"phase1.trainer={arguments}"
    (line,) = (
        each for each in train("--dry-run", "--set", setting).out.splitlines() if "flat updates" in each
    )
    assert line.startswith("  phase1")
    assert not isinstance(stage_run("phase1", tiny_dir, run, setting).build_trainer(), TreeTrainer)


@pytest.mark.slow
@pytest.mark.parametrize("update", ["tree", "flat"])
def test_a_run_with_two_iterations_resumes_exactly(train, run, tmp_path, monkeypatch, update):
    command = [*PHASE1, "--save-steps", 1, "--set", "trainer.num_iterations=2", "--set", "steps=250"]
    command += ["--set", f"update={update}", "--set", "lora={use_dora: true, lora_dropout: 0.1}"]
    assert train(*command, "--output-dir", tmp_path / "unbroken").code == 0
    assert train(*command, "--max-steps", 1).code == 0
    assert steps_logged(run, "phase1") == [1, 2]
    assert train(*command).code == 0
    assert ["reward" in row for row in read_rows(run / "phase1/metrics.jsonl")] == [True, False] * 3
    assert torch.equal(weights(run, "phase1"), weights(tmp_path / "unbroken", "phase1"))


def test_only_the_same_shipped_name_takes_the_stored_recipe_and_a_whole_restart_drops_it(finished):
    for path in finished.glob("*/config.json"):
        path.write_text(path.read_text().replace('"quick"', '"shipment"'))
    model = f"model={json.loads(path.read_text())['profile']['model']}"

    def steps(curriculum, **options):
        request = Request(curriculum, QUICK[3], [model], output_dir=finished, **options)
        return plan_run(request).curriculum.warmstart.steps

    assert (steps("shipment"), steps("shipment", restart=True)) == (
        20,
        load_curriculum("shipment").warmstart.steps,
    )
    with pytest.raises(InputError, match="started with other settings"):
        steps("crises")
