import json
import shlex
from pathlib import Path

import pytest
from scipy.stats import ttest_rel

from dispatchlab.config import Source
from dispatchlab.report.gains import Gain
from dispatchlab.report.next_steps import next_commands
from dispatchlab.report.page import render_report
from dispatchlab.report.reading import RunRecord
from dispatchlab.report.verdict import judge_run
from dispatchlab.runs import BestCheckpoint, RunFolder
from dispatchlab.stage import Stage
from tests.helpers import read_rows, write_rows
from tests.report.scripted_runs import played, scripted_run

PHASE1 = Stage.phase(1)


def verdict_on(run):
    return judge_run(RunRecord(RunFolder(run)))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_grpos_gain_is_over_the_warm_start_with_a_paired_interval(run):
    (tier,) = verdict_on(scripted_run(run, "idle", "random", "naive", "reference")).tiers
    before, after = (played("easy", 0, name)[1] for name in ("random", "reference"))
    low, high = ttest_rel(after.scores, before.scores).confidence_interval()
    assert tier.grpo.ci95 == pytest.approx((low, min(high, 1)))
    assert tier.findings == [
        f"The warm start took the score from 0.00 to {before.score:.2f}.",
        f"GRPO took it to 1.00, a change of {tier.grpo}.",
    ]


@pytest.mark.parametrize(
    ("policies", "headline", "advice"),
    [
        ("idle random reference", "GRPO helped", "Use phase1."),
        ("idle reference random", "GRPO did harm", "Use warmstart."),
        ("idle reference reference", "GRPO changed nothing", "Use phase1."),
        ("idle random reference naive", "No clear gain from GRPO", "Use phase1."),
        ("idle naive", "No GRPO yet", "Use warmstart."),
        ("idle idle idle", "GRPO changed nothing", "No stage is worth using yet."),
        ("reference random random", "GRPO changed nothing", "No stage beats the base model yet."),
    ],
)
def test_each_course_of_a_run_gets_its_verdict(run, policies, headline, advice):
    verdict = verdict_on(scripted_run(run, *policies.split()))
    assert (verdict.tiers[0].headline, verdict.advice) == (headline, advice)


def test_a_tier_names_its_best_stage_only_where_that_is_news(run):
    verdict = verdict_on(scripted_run(run, "idle", "reference", "idle"))
    assert (
        verdict.tiers[0].findings[-1].startswith("Here warmstart is the best stage, ahead of phase1 by +1.00")
    )


def test_a_tier_that_disagrees_with_the_advice_says_by_how_much(run):
    val = "val=[{env: shipment, tier: easy}, {env: shipment, tier: medium}]"
    scripted_run(run, "idle", "reference", "idle", settings=[val])
    for stage, score in (("warmstart", 0.5), ("phase1", 0.75)):
        stored = json.loads((path := run / stage / "result.json").read_text())["val"]
        stored["shipment medium"]["score"] = score
        edit(path, val=stored)
    verdict = verdict_on(run)
    assert verdict.advice == "Use warmstart."
    assert (
        verdict.tiers[1].findings[-1].startswith("Here phase1 is the best stage, ahead of warmstart by +0.25")
    )


def test_an_interval_that_just_misses_zero_is_printed_so():
    gain = Gain(0.24, (0.003, 0.47))
    assert (gain.direction, str(gain)) == ("up", "+0.24 (95% interval +0.003 to +0.47)")


def test_tiers_are_told_apart_by_whether_they_were_trained_and_scored(run):
    val = "val=[{env: shipment, tier: medium}, {env: shipment, tier: easy}]"
    hard = "phase1.tasks=[{env: shipment, tier: hard}]"
    verdict = verdict_on(scripted_run(run, "idle", "idle", "idle", settings=[val, hard]))
    assert [(each.label, each.trained) for each in verdict.tiers] == [
        ("shipment easy", True),
        ("shipment medium", False),
    ]
    assert verdict.unscored == ["shipment hard"]


def test_grpo_gets_no_credit_for_an_adapter_from_elsewhere(run):
    scripted_run(run, "idle", "random", "reference")
    edit(run / "phase1/config.json", parent="the adapter 0123", init_from="/elsewhere")
    (tier,) = verdict_on(run).tiers
    assert (tier.grpo, tier.headline) == (None, "GRPO's gain is unknown")


def test_without_every_transcript_there_is_no_interval_and_so_no_claim(run):
    scripted_run(run, "idle", "random", "reference")
    write_rows(run / "phase1/transcripts.jsonl", read_rows(run / "phase1/transcripts.jsonl")[:3])
    (tier,) = verdict_on(run).tiers
    assert (tier.grpo.ci95, tier.headline) == (None, "No clear gain from GRPO")


def test_a_users_own_reward_has_its_gain(run):
    scripted_run(run, "idle", "reference", "reference", settings=["rewards.short.function=house.py:short"])
    for stage, value in (("warmstart", 2), ("phase1", 7)):
        rows = read_rows(path := run / stage / "transcripts.jsonl")
        write_rows(path, [row | {"rewards": {"short": value}} for row in rows])
    finding = "It changed your reward short by +5.00 (95% interval +5.00 to +5.00)."
    assert finding in verdict_on(run).tiers[0].findings


def test_a_checkpoint_that_beat_every_stage_is_named(run):
    folder = RunFolder(scripted_run(run, "idle", "random", "random")).stage(PHASE1)
    val = {"shipment easy": folder.stored_result().val["shipment easy"].model_copy(update={"score": 0.9})}
    folder.keep_best(BestCheckpoint(step=1, score=0.9, reward=1, val=val), Path.mkdir)
    assert "phase1/best, from step 1, scored 0.90" in verdict_on(run).tiers[0].findings[-1]


def test_the_next_commands_name_the_stage_to_use_and_survive_a_shell(tmp_path):
    run = scripted_run(tmp_path / "my run; ls", "idle", "random", "reference", "idle")
    record = RunRecord(RunFolder(run))
    (confirm,), (export,) = next_commands(record, judge_run(record)).values()
    policies = ["--policy", f"model:{run}/warmstart", "--policy", f"model:{run}/phase1"]
    assert shlex.split(confirm) == ["dispatchlab", "eval", "shipment", "--tier", "easy", *policies]
    assert shlex.split(export)[:5] == ["dispatchlab", "export", str(run), "--stage", "phase1"]


def test_the_next_command_does_not_drop_the_runs_own_rules(run, monkeypatch):
    record = RunRecord(RunFolder(scripted_run(run, "idle", "random", "reference")))
    verdict, source = judge_run(record), Source(env="courier", tier="1", rules={"pick_cost": 2})
    monkeypatch.setattr(record, "source", lambda label: source)
    (confirm,), _ = next_commands(record, verdict).values()
    assert "eval courier --tier 1 --rules YOUR_RULES_FILE" in confirm


def test_a_run_of_the_first_release_has_what_it_recorded_of_times_and_hardware():
    page = render_report(RunRecord(RunFolder(Path(__file__).parents[1] / "released/v1/run")))
    assert "The warm start took the score from 0.00 to 0.00." in page
    assert "<th>phase1<td>3 of 4<td>17 s<td>-" in page and "A CPU, in fp32" in page
