"""The report of one run."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from dispatchlab.explanation import FULL_MARKS
from dispatchlab.report.charts import colour_of, draw_curve, draw_val, picture
from dispatchlab.report.curves import has_critic, telling_baselines, training_curves
from dispatchlab.report.gains import Gain, stage_gain
from dispatchlab.report.next_steps import next_commands
from dispatchlab.report.reading import RunRecord
from dispatchlab.report.review import Review, review_episode
from dispatchlab.report.settings import all_settings, machines, stage_summaries
from dispatchlab.report.templates import fill
from dispatchlab.report.verdict import TierVerdict, Verdict, judge_run
from dispatchlab.stage import BASE, Stage

_WORST_SHOWN = 3


def render_report(run: RunRecord) -> str:
    """The whole page, which needs no network and runs no script."""
    verdict, curves = judge_run(run), training_curves(run)
    reviewed = {tier.label: _stage_to_review(verdict, tier) for tier in verdict.tiers}
    reviews = {label: _worst(run, stage, label) for label, stage in reviewed.items()}
    in_val = {stage: [each.faults for each in record.episodes] for stage, record in run.stages.items()}
    in_training = {stage: list(map(_faults_in, filter(_sampled, rows))) for stage, rows in run.phases.items()}
    return fill(
        "report.html",
        run=run,
        verdict=verdict,
        commands=next_commands(run, verdict),
        val_charts={
            label: picture(
                partial(draw_val, label=label, runs={"": run}, baselines=telling_baselines(run, label))
            )
            for label in run.labels
        },
        gains={tier.label: _gains_by_stage(run, tier) for tier in verdict.tiers},
        reward_names={
            tier.label: list(dict.fromkeys(name for val in tier.val.values() for name in val.rewards))
            for tier in verdict.tiers
        },
        reviewed=reviewed,
        reviews={label: each for label, each in reviews.items() if each},
        curves={
            each.title: picture(partial(draw_curve, curve=each)) for each in curves if each.says_something
        },
        flat_curves={each.title: fmean(each.values) for each in curves if not each.says_something},
        colours={stage: colour_of(stage) for stage, rows in run.phases.items() if rows},
        has_critic=any(has_critic(run, stage) for stage in run.phases),
        penalties={"Val": _fault_rates(in_val), "Training": _fault_rates(in_training)},
        summaries=stage_summaries(run),
        machines=machines(run),
        settings=all_settings(run),
    )


def _gains_by_stage(run: RunRecord, tier: TierVerdict) -> dict[Stage, Gain]:
    """Each over the stage that it began from."""
    parents = {stage: run.parent(stage) for stage in tier.val}
    return {
        stage: stage_gain(run, tier.label, parent, stage)
        for stage, parent in parents.items()
        if parent and parent in tier.val
    }


def _stage_to_review(verdict: Verdict, tier: TierVerdict) -> Stage:
    """The one that the user is told to use. Failing that, the newest shows best what training did."""
    stage = verdict.stage_to_use
    return stage if stage and stage != BASE and stage in tier.val else max(tier.val)


def _worst(run: RunRecord, stage: Stage, label: str) -> list[Review]:
    """Where none lost points there is still one, so that the page shows how the model plays."""
    episodes = sorted(run.episodes(stage, label).values(), key=lambda each: each.score)
    worst = [each for each in episodes[:_WORST_SHOWN] if each.score < FULL_MARKS] or episodes[:1]
    return [review_episode(run, each, drawn=each is worst[0]) for each in worst]


def _sampled(row: Mapping[str, Any]) -> bool:
    """A batch's later iterations play no episodes."""
    return "score" in row


def _faults_in(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix("faults/"): value for key, value in row.items() if key.startswith("faults/")}


def _fault_rates(stages: Mapping[Stage, Sequence[Mapping[str, Any]]]) -> dict[str, dict[Stage, float]] | None:
    """The mean count an episode at each stage, for the faults that were made at all; `None` with no data."""
    if not any(stages.values()):
        return None
    rates = {
        fault: {stage: fmean(row.get(fault) or 0 for row in rows) for stage, rows in stages.items() if rows}
        for fault in dict.fromkeys(fault for rows in stages.values() for row in rows for fault in row)
    }
    return {fault: each for fault, each in rates.items() if any(each.values())}
