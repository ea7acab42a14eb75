import pytest
from scipy.stats import ttest_rel

from dispatchlab.report.reading import RunRecord
from dispatchlab.report.settings import differing_settings
from dispatchlab.report.two_runs import compare_runs
from dispatchlab.runs import RunFolder
from tests.helpers import read_rows, write_rows
from tests.report.scripted_runs import TASKS, played, scripted_run


def records(*runs):
    return [RunRecord(RunFolder(each)) for each in runs]


@pytest.fixture
def a(tmp_path):
    return scripted_run(tmp_path / "a", "idle", "random", "naive", "naive")


def test_the_last_stages_are_paired_by_task_whatever_their_order(a, run):
    scripted_run(run, "idle", "reference")
    write_rows(run / "warmstart/transcripts.jsonl", read_rows(run / "warmstart/transcripts.jsonl")[::-1])
    (tier,) = compare_runs(*records(a, run))
    ours, theirs = (played("easy", 0, name)[1].scores for name in ("naive", "reference"))
    low, high = ttest_rel(theirs, ours).confidence_interval()
    assert tier.gain.ci95 == pytest.approx((low, min(high, 1)))
    assert [pair.a.score for pair in tier.pairs] == sorted(ours)
    assert (tier.headline, tier.wins) == ("B is better", (0, sum(score < 0.995 for score in ours)))


def test_one_id_for_two_tasks_makes_no_pair(a, run):
    scripted_run(run, "idle", "reference")
    first, second, *rest = read_rows(path := run / "base/shipment-tasks.jsonl")
    write_rows(path, [second | {"id": first["id"]}, second, *rest])
    (tier,) = compare_runs(*records(a, run))
    assert (len(tier.pairs), tier.unpaired) == (TASKS - 1, 2)


def test_runs_with_other_val_tasks_get_no_winner(a, run):
    (tier,) = compare_runs(*records(a, scripted_run(run, "idle", "reference", settings=["seed=1"])))
    assert (tier.headline, tier.gain.ci95, tier.scores[1]) == ("No task in common", None, 1)


def test_only_the_settings_that_differ_are_listed(a, run):
    settings = ["temperature=0.5", "phase2.beta=0.1", "lora_rank=4"]
    scripted_run(run, "idle", "idle", "idle", "idle", "idle", settings=settings)
    assert differing_settings(*records(a, run)) == {
        "lora_rank": ("16", "4"),
        "temperature, in phase1, phase2": ("1.0", "0.5"),
        "phase2.beta": ("0.0", "0.1"),
        "steps trained in phase3": ("none", "2"),
    }


def test_two_stages_of_one_run_are_compared_with_the_reasons_of_the_worse(cli, a):
    assert cli("report", a / "phase1", a / "base").code == 0
    page = (a / "comparison.html").read_text()
    assert "after phase1:" in page and "after base:" in page
    assert "Why B lost points: Its moves achieved 0% of what was possible." in page
    assert not (a / "report.html").exists()


def test_what_has_no_score_is_refused(cli, a, run, tmp_path):
    (scripted_run(run, "idle") / "base/result.json").unlink()
    for other, message in (
        (run, "no stage has finished"),
        (run / "base", "has not"),
        (tmp_path, "not a run"),
    ):
        result = cli("report", a, other)
        assert (result.code, message in result.err) == (2, True)
    assert not list(tmp_path.rglob("*.html"))
