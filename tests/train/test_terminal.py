import re

from dispatchlab.train.planning.plan import plan_run
from dispatchlab.train.planning.request import Request
from dispatchlab.train.stages.smoothing import recent_figures
from dispatchlab.train.stages.time_left import RunClock
from tests.conftest import QUICK


def stages(run, *settings):
    return plan_run(Request(QUICK[1], QUICK[3], settings, output_dir=run)).stages


def test_the_time_left_counts_every_stage_and_val_at_the_pace_of_its_kind(run):
    base, warm_start, phase1, *_ = pending = stages(run)
    clock = RunClock(pending)
    clock.scored(base.stage, val_seconds=60)
    # Two warm-start steps, five vals, and 36 episodes that are each guessed to take two such steps.
    assert clock.time_left(warm_start.stage, 1, seconds_a_step=60) == f"roughly 1 h {2 + 5 + 72 - 60} min"
    clock.scored(warm_start.stage, val_seconds=120)
    # A minute an episode: 32 are left, since phase 3 has groups of six, and so are four vals.
    assert clock.time_left(phase1.stage, 1, seconds_a_step=240) == f"about {32 + 4 * 2} min"


def test_the_bar_shows_the_mean_of_ten_steps_and_keeps_the_critics_play_apart(run):
    history = [{"reward": 0, "score": 0.9, "cut_off": 0, "rewards/routing/mean": n} for n in range(20)]
    by_reply = stages(run, "credit=reply")[2].config
    assert recent_figures(history, by_reply) == "with the critic: routing 14.50"
    history[-3]["episodes/score"] = 0.25
    assert recent_figures(history, by_reply) == "score 0.25  with the critic: routing 14.50"
    assert recent_figures(history, stages(run)[2].config) == "score 0.25  routing 14.50"


def test_a_run_ends_with_its_verdict_and_the_next_command(train, run):
    out = train("--phase", "warmstart", "--max-steps", 1).out
    assert re.search(r"warmstart 1/1  0 s left, about \d+ s in the whole run  loss \d", out)
    assert "shipment easy: The warm start took the score from 0.00 to 0.00." in out
    assert "repeat this command without --phase and --max-steps." in out
    assert out.endswith(f"\n  dispatchlab report {run}\n")
