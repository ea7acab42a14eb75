"""A user's own reward, from the recipe to the report."""

import json
import shutil
from statistics import fmean

import pytest

from dispatchlab.config import load_curriculum
from dispatchlab.envs import Facts, Outcome, Transcript
from dispatchlab.errors import InputError, TrainingError
from dispatchlab.rewards import Rewards
from dispatchlab.train import train as train_from_python
from tests.conftest import QUICK, RECIPES
from tests.helpers import SHIPMENT, read_rows, replay, shipment_problems
from tests.test_install import ROOT
from tests.tiny import save_tiny, tiny_model
from tests.train.runs import steps_logged

ONE_REPLY = [{"env": "shipment", "tier": "easy", "mode": "one_shot"}]
PHASE1 = ["--phase", 1, "--init-from", "base"]


@pytest.fixture
def house(tmp_path):
    """Writes `house.py`, and gives the flags that pay its function `mine`."""

    def write(body):
        (tmp_path / "house.py").write_text(body)
        return ["--set", f"rewards.mine={{function: '{tmp_path}/house.py:mine', weight: 0.5}}"]

    return write


def value_of(body, house):
    rewards = load_curriculum(QUICK[1], house(body)[1:]).own_rewards
    rewards.own["mine"].load()
    return rewards(replay(SHIPMENT, shipment_problems("easy", 1)[0].task, "hello"))


def test_a_users_reward_rises_under_grpo(tmp_path, run):
    model = tiny_model(eos_token_id=[2, *range(400, 600)])  # its replies are a few tokens long
    model.lm_head.weight.data *= 3  # or no adapter could make any one token likely
    tiny_dir = save_tiny(tmp_path / "model", model)
    rewards = {"digits": {"function": f"{RECIPES}/house.py:digits"}}
    phase = {"tasks": ONE_REPLY, "steps": 400, "learning_rate": 0.02, "group_size": 32, "rewards": rewards}
    settings = {"phases": [phase], "val": ONE_REPLY, "trainer.scale_rewards": "group"}
    result = train_from_python(
        QUICK[1], QUICK[3], model=tiny_dir, settings=settings, init_from="base", output_dir=run
    )
    curve = [row["rewards/digits/mean"] for row in read_rows(run / "phase1/metrics.jsonl")]
    assert fmean(curve[-3:]) > 2 * fmean(curve[:3])
    before, after = (
        result.stages[each].val["shipment easy one_shot"].rewards["digits"] for each in ("base", "phase1")
    )
    assert after > before + 0.2
    assert result.adapter == run / "phase1/adapter"


def test_it_is_computed_once_an_episode_and_shown_but_reading_the_run_never_calls_it(
    train, cli, run, house, tmp_path
):
    calls = tmp_path / "calls"
    flags = house(
        f"note = open({str(calls)!r}, 'a', buffering=1)\ndef mine(t):\n    print(file=note)\n    return 7\n"
    )
    result = train(*PHASE1, *flags, "--max-steps", 1)
    assert len(calls.read_text()) == 2 + 4 + 2  # val before, one group, and val after
    assert "mine 7.00" in result.out and "mine" in result.out.partition("95% CI")[2]
    (row,) = read_rows(run / "phase1/metrics.jsonl")
    assert row["rewards/mine/mean"] == row["shipment/easy/mine"] == 7
    assert row["reward"] == pytest.approx(0.5 * 7 + 0.5 * row["rewards/structure/mean"])
    assert read_rows(run / "phase1/transcripts.jsonl")[0]["rewards"]["mine"] == 7
    calls.unlink()
    house(f"open({str(calls)!r}, 'a')")
    assert cli("report", run).code == cli("export", run, "--adapter", "-o", tmp_path / "out").code == 0
    assert cli("eval", "shipment", "--tier", "easy", "--episodes", 1, "--policy", f"model:{run}").code == 0
    page = (run / "report.html").read_text()
    assert "<th>mine" in page and 'alt="mine by step"' in page
    assert not calls.exists()


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("mine", {"function": "antigravity:fly"}, "the reward antigravity:fly"),
        ("communication", {"judge": {"model": "m", "base_url": "http://127.0.0.1:9/v1"}}, "the judge at"),
    ],
)
def test_a_stored_recipe_runs_no_code_and_calls_no_server_that_the_command_does_not_name(
    train, finished, key, value, named
):
    stored = json.loads((finished / "phase4/config.json").read_text())
    stored["curriculum"]["name"] = "shipment"
    stored["curriculum"]["phase4"]["rewards"][key] = value
    (finished / "phase4/config.json").write_text(json.dumps(stored))
    result = train("--curriculum", "shipment")
    assert result.code == 2 and f"was started with {named}" in result.err


def test_one_that_raises_stops_the_run_which_goes_on_once_it_is_mended_and_moved(train, run, house, tmp_path):
    fails_in_step_2 = "def mine(t):\n    return 1 / (not t.task_id.endswith('000000001'))\n"
    command = [*PHASE1, "--save-steps", 1]
    result = train(*command, *house(fails_in_step_2))
    assert result.code == 1
    for part in (
        "the reward mine",
        "shipment-easy-train-s0-2000000001",
        'house.py", line 2, in mine',
        "ZeroDivision",
    ):
        assert part in result.err
    assert "own.py" not in result.err
    flags = house("def mine(t):\n    return 1\n")
    (tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "house.py", tmp_path / "moved")
    assert (
        "going on from step 1"
        in train(*command, flags[0], flags[1].replace("house.py", "moved/house.py")).out
    )
    assert steps_logged(run, "phase1") == [1, 2]


@pytest.mark.parametrize(
    "value", ["float('nan')", "float('inf')", "'0.5'", "[1]", "numpy.ones(2)", "10 ** 400", "1j"]
)
def test_what_is_no_finite_number_is_refused_with_the_name_and_the_task(house, value):
    with pytest.raises(
        TrainingError, match=r"the reward mine .* on the task shipment-easy-val-s0-0 returned"
    ):
        value_of(f"import numpy\ndef mine(t):\n    return {value}\n", house)


@pytest.mark.parametrize(
    ("value", "paid"), [("True", {"mine": 1}), ("numpy.float32(2)", {"mine": 2}), ("None", {})]
)
def test_any_kind_of_number_is_paid_and_none_does_not_apply(house, value, paid):
    assert value_of(f"import numpy\ndef mine(t):\n    return {value}\n", house) == paid


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def mime(t): pass", "unknown function 'mine'; did you mean 'mime'"),
        ("def mine(prompts, completions): pass", "must take one argument"),
        ("def mine(:", "SyntaxError"),
        ("import no_such_library", "line 1, in <module>"),
        ("raise SystemExit", "can't be imported"),
    ],
)
def test_a_file_that_gives_no_such_function_exits_2_before_anything_is_written(
    train, run, house, body, message
):
    result = train(*house(body))
    assert (result.code, run.exists()) == (2, False)
    assert message in result.err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("rewards.mine.function=nowhere.py:mine", "nowhere.py: No such file"),
        ("rewards.mine.function=no.where:mine", "no.where: no such module"),
        ("rewards.mine.function=house.py", "expected FILE.py:FUNCTION"),
        ("rewards.mine.weight=1", "a reward of your own needs a `function`"),
        ("rewards.score.function=a:b", "'score' can't name a reward"),
    ],
)
def test_a_bad_name_exits_2(train, run, setting, message):
    result = train("--set", setting)
    assert (result.code, run.exists()) == (2, False)
    assert message in result.err


def test_one_that_never_applies_is_named_and_another_environments_is_never_called(train, house, tmp_path):
    flags = house("def mine(t):\n    pass\ndef for_robots(t):\n    raise ValueError\n")
    flags += ["--set", f"phase2.rewards.robots.function={tmp_path}/house.py:for_robots"]
    result = train(*PHASE1, *flags, "--max-steps", 1, "--set", "phase2.tasks=[{env: courier, tier: 1}]")
    assert result.code == 0
    assert "The reward mine has returned None for every episode" in result.out


def test_null_turns_one_off():
    curriculum = load_curriculum(QUICK[1], ["rewards.mine.function=a:b", "phase2.rewards.mine=null"])
    assert [len(each.rewards.own) for each in curriculum.phases.values()] == [1, 0, 1, 1]


def test_one_name_cannot_stand_for_two_functions():
    with pytest.raises(InputError, match="would share one curve"):
        load_curriculum(QUICK[1], ["phase1.rewards.mine.function=a:b", "phase3.rewards.mine.function=a:c"])


def test_a_module_serves_as_well_as_a_file():
    rewards = Rewards(short={"function": "tests.recipes.house:short", "weight": 2})
    assert rewards.total(replay(SHIPMENT, shipment_problems("easy", 1)[0].task, "hello")) == -0.01


def test_a_recipes_files_are_found_beside_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rewards = load_curriculum(str(ROOT / "examples/short_messages/recipe.yaml")).own_rewards
    task = shipment_problems("easy", 1)[0].task
    message = {"action_type": "communicate_eta", "shipment_id": "SHIP-001", "message": "x" * 40}
    assert [rewards(replay(SHIPMENT, task, each))["short"] for each in ([message], "")] == [0.75, 0]


def test_the_audit_plays_against_it(cli, house):
    def audit(body):
        flags = ["--curriculum", QUICK[1], "--episodes", 2, "--mutants", 0, "--json"]
        return json.loads(cli("audit", *flags, *house(body)).out)["trials"][0]["breaches"]

    pays_for_silence = audit("def mine(t):\n    return -sum(map(len, t.replies)) / 10\n")
    assert any(
        "idle earns" in each for each in set(pays_for_silence) - set(audit("def mine(t):\n    return 0\n"))
    )


def test_a_plug_ins_own_fault_is_charged_and_an_unknown_one_refused(monkeypatch):
    penalties = {"routing": {"penalties": {"dropped_crate": 0.25}}}
    with pytest.raises(ValueError, match="unknown key 'dropped_crate'"):
        Rewards(**penalties)
    monkeypatch.setattr(type(SHIPMENT), "faults", ("dropped_crate",), raising=False)
    facts = Facts(Outcome(1), faults=("dropped_crate", "dropped_crate", "charge"), progress=1)
    assert Rewards(**penalties)(Transcript("task", "mode", (), facts)) == {"routing": 0.5}
