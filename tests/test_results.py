"""The published figures follow from the stored replies, and the stored adapters fit today's prompts."""

import json
from hashlib import sha256
from statistics import fmean

import pytest
from safetensors import safe_open

from benchmarks import results
from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.envs.loop import Replay
from tests.helpers import SHIPMENT, read_rows

ROOT = results.RESULTS.parent
ADAPTERS = {"shipment": "7e2481abd9d8958c", "pack_route": "a1c9b167329a1106"}


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_grading_the_replies_again_gives_the_tables():
    for table in results.tables():
        assert f"\n\n{table}\n\n" in page("docs/results.md")


@pytest.mark.slow
def test_the_figures_outside_the_tables_follow_from_the_replies_too():
    quoted = [
        results.score("shipment", "warmstart", "medium"),
        results.score("shipment", "phase4", "hard"),
        results.score("shipment", results.SHIPPED, "hard"),
        results.score("shipment", "first_fit", "hard"),
        results.score("pack_route", "warmstart", "easy"),
        results.score("courier", "warmstart", "1"),
    ]
    text = " ".join(page("docs/results.md").split())
    assert [figure for figure in map(results.cell, quoted) if figure not in text] == []
    plans = results.graded("pack_route", "warmstart", "easy").transcripts
    assert f"{fmean(each.facts.outcome.valid for each in plans):.0%} of its plans are valid" in text


def test_the_counts_of_last_resorts_follow_from_the_replies():
    shipped, warm_start, control = (
        sum(
            any("set_priority" in reply and "escalate" in reply for reply in row["replies"])
            for row in read_rows(results.RESULTS / f"shipment/replies/{name}-medium.jsonl")
        )
        for name in (results.SHIPPED, "resorts-warmstart", "resorts-imitation")
    )
    counts = f"in {shipped} episodes of the 100, where the warm start does so in {warm_start}"
    assert f"{counts} and the control in {control}." in " ".join(page("docs/results.md").split())


@pytest.mark.slow
def test_the_readme_repeats_the_headline():
    headline = [
        f"{tier} {results.score('shipment', results.SHIPPED, tier).mean:.2f}"
        for tier in ("easy", "medium", "hard")
    ]
    for env, tier, names in (
        ("shipment", "easy", ("quick-warmstart", "quick-phase4")),
        ("shipment", "medium", ("quick-warmstart", "quick-phase4")),
        ("shipment", "medium", results.LAST_RESORTS_STAGES),
        ("pack_route", "medium", ("steps-base", "steps-phase2")),
    ):
        before, after = (results.score(env, name, tier).mean for name in names)
        headline.append(f"{tier} from {before:.2f} to {after:.2f}")
    for tier in ("easy", "medium"):
        last_phases = ("quick-phase4", *results.OTHER_SEEDS, "seed3-phase4")
        seeds = [results.score("shipment", name, tier).mean for name in last_phases]
        headline.append(f"{min(seeds):.2f} to {max(seeds):.2f} on {tier}")
    before, after = map(results.contest_points, results.COURIER_STAGES)
    headline.append(f"from {before:.0f} to {after:.0f} of the contest's 100 points")
    assert [figure for figure in headline if figure not in page("README.md")] == []


@pytest.mark.parametrize(("env", "digest"), ADAPTERS.items())
def test_the_adapter_is_the_one_that_wrote_the_replies(env, digest):
    weights = results.RESULTS / env / "adapter/adapter_model.safetensors"
    assert sha256(weights.read_bytes()).hexdigest()[:16] == digest


def test_a_file_with_a_task_unanswered_gives_no_figure(tmp_path, monkeypatch):
    rows = (results.RESULTS / "shipment/replies/phase4-easy.jsonl").read_text().splitlines()
    rows[0] = json.dumps(json.loads(rows[0]) | {"failure": "timed out"})
    (tmp_path / "shipment/replies").mkdir(parents=True)
    (tmp_path / "shipment/replies/cut-easy.jsonl").write_text("\n".join(rows))
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    with pytest.raises(ValueError, match="answers 99 tasks"):
        results.score("shipment", "cut", "easy")


@pytest.mark.parametrize("env", ADAPTERS)
def test_the_adapter_is_small_and_in_half_precision(env):
    adapter = results.RESULTS / env / "adapter"
    assert sum(each.stat().st_size for each in adapter.iterdir()) <= 20e6
    with safe_open(adapter / "adapter_model.safetensors", framework="np") as weights:
        assert {weights.get_slice(name).get_dtype() for name in weights.keys()} == {"F16"}  # noqa: SIM118


@pytest.mark.parametrize(
    ("tier", "digest"),
    [("easy", "5461162ad995f188"), ("medium", "052a245c1b7a8dc1"), ("hard", "5d7bb44969001e96")],
)
def test_the_prompts_are_those_that_the_adapter_was_trained_and_scored_on(tier, digest):
    """Stored replies grade the same under any prompt, so only this tells that the figures are stale."""
    rows = read_rows(results.RESULTS / f"shipment/replies/{results.SHIPPED}-{tier}.jsonl")
    problems = [Problem(SHIPMENT, SHIPMENT.task(tier, "test", index), "turns") for index in range(20)]
    messages = [each.messages for each in play(problems, Replay({row["id"]: row["replies"] for row in rows}))]
    assert sha256(json.dumps(messages).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize(
    ("env", "tier", "policy", "digest"),
    [("pack_route", "easy", "nearest", "f7a4138dd997affe"), ("courier", "2", "greedy", "7c20d056f32b23fc")],
)
def test_the_menus_are_those_that_the_models_were_trained_and_scored_on(env, tier, policy, digest):
    environment = get_environment(env)
    problems = [Problem(environment, environment.task(tier, "test", index), "steps") for index in range(3)]
    messages = [each.messages for each in play(problems, environment.policies[policy])]
    assert sha256(json.dumps(messages).encode()).hexdigest()[:16] == digest
