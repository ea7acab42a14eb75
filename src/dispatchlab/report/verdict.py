"""What the warm start gave, what GRPO added, and which stage to use."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from dispatchlab.config import Source
from dispatchlab.report.gains import Gain, reward_gain, stage_gain
from dispatchlab.report.reading import RunRecord
from dispatchlab.runs import BEST, ValScore
from dispatchlab.stage import BASE, WARM_START, Stage

TIE = 0.02
"""Of stages this close in score the later is taken, since it has trained longer on the user's rewards."""

_HEADLINES = {
    "up": "GRPO helped",
    "down": "GRPO did harm",
    "none": "GRPO changed nothing",
    "unclear": "No clear gain from GRPO",
}


@dataclass(frozen=True)
class TierVerdict:
    """On one kind of val task."""

    label: str
    trained: bool
    val: Mapping[Stage, ValScore]
    grpo: Gain | None
    """Of the last finished phase, over the weights that GRPO began with."""
    findings: list[str]

    @property
    def headline(self) -> str:
        if self.grpo:
            return _HEADLINES[self.grpo.direction]
        return "GRPO's gain is unknown" if max(self.val).is_phase else "No GRPO yet"

    @property
    def tasks(self) -> int:
        return self.val[max(self.val)].episodes


@dataclass(frozen=True)
class Verdict:
    """On a whole run."""

    tiers: list[TierVerdict]
    """Those that were trained on come first."""
    unscored: list[str]
    """The kinds of task that were trained on, and that val leaves out."""
    scores: Mapping[Stage, float]
    """Each stage's mean over the tiers that were trained on."""
    start: Stage | None
    """The stage that GRPO began from, if a phase has finished and that stage is in the run."""

    @property
    def stage_to_use(self) -> Stage | None:
        """`None` while no stage scores anything."""
        return _best_stage(self.scores)

    @property
    def advice(self) -> str:
        return _advice(self.stage_to_use) if self.tiers else "No stage has been scored yet."

    @property
    def grounds(self) -> str:
        if (stage := self.stage_to_use) is None:
            return ""
        score = self.scores[stage]
        others = "higher" if score == max(self.scores.values()) else f"more than {TIE} higher"
        return f"Its mean val score is {score:.2f}, and no stage's is {others}."


def judge_run(run: RunRecord) -> Verdict:
    """Weigh the val results of the stages that have finished."""
    start = _start_of_grpo(run)
    trained = [
        source
        for stage, record in run.stages.items()
        if stage != BASE
        for source in (record.config or run.config).curriculum.sources(stage)
    ]
    # A file's tasks have no tier, so there is nothing to tell apart.
    from_files = bool(run.config.tasks or run.config.eval_tasks)
    kinds = list(map(_kind, trained))
    tiers = [
        _judge_tier(run, label, start, trained=from_files or not kinds or _kind(run.source(label)) in kinds)
        for label in run.labels
    ]
    scored = [_kind(run.source(label)) for label in run.labels]
    unscored = [each.label for each in trained if scored and not from_files and _kind(each) not in scored]
    deciding = [each for each in tiers if each.trained] or tiers
    means = {
        stage: fmean(each.val[stage].score for each in deciding)
        for stage in run.results
        if deciding and all(stage in each.val for each in deciding)
    }
    advised = _best_stage(means)
    tiers = [_with_best_stage(run, each, advised) for each in tiers]
    tiers.sort(key=lambda each: not each.trained)
    return Verdict(tiers, list(dict.fromkeys(unscored)), means, start)


def _kind(source: Source) -> tuple[object, ...]:
    environment = source.environment
    tier = source.tier and environment.resolve_tier(source.tier)
    return source.env, tier, environment.resolve_mode(source.mode), source.rules


def _start_of_grpo(run: RunRecord) -> Stage | None:
    stage = max(run.results, default=None)
    if stage is None or not stage.is_phase:
        return None
    while stage and stage.is_phase:
        stage = run.parent(stage)
    return stage


def _best_stage(scores: Mapping[Stage, float]) -> Stage | None:
    top = max(scores.values(), default=0)
    return max(stage for stage, score in scores.items() if score >= top - TIE) if top > TIE else None


def _advice(stage: Stage | None) -> str:
    if stage is None:
        return "No stage is worth using yet."
    return "No stage beats the base model yet." if stage == BASE else f"Use {stage}."


def _judge_tier(run: RunRecord, label: str, start: Stage | None, trained: bool) -> TierVerdict:
    val = run.val(label)
    last, findings, grpo = max(val), [], None
    if BASE in val and WARM_START in val:
        findings.append(
            f"The warm start took the score from {val[BASE].score:.2f} to {val[WARM_START].score:.2f}."
        )
    elif BASE in val:
        findings.append(f"The base model scores {val[BASE].score:.2f}.")
    if start is not None and start in val and last.is_phase:
        grpo = stage_gain(run, label, start, last)
        findings.append(_grpo_finding(grpo, val[last]))
        for name in run.config.curriculum.own_rewards.own:
            if gain := reward_gain(run, label, start, last, name):
                findings.append(f"It changed your reward {name} by {gain}.")
    elif last.is_phase:
        findings.append(
            f"{last} scores {val[last].score:.2f}, but the weights that GRPO began with have no score here."
        )
    if cut_off := val[last].cut_off:
        findings.append(f"After {last}, {cut_off} of {val[last].episodes} episodes ran out of tokens.")
    return TierVerdict(label, trained, val, grpo, findings)


def _with_best_stage(run: RunRecord, tier: TierVerdict, advised: Stage | None) -> TierVerdict:
    """The run's advice names the stage to use, so a tier names one only if it beats that or the last."""
    findings, best = [], _best_stage({stage: each.score for stage, each in tier.val.items()})
    rival = max(tier.val) if advised is None or advised == best or advised not in tier.val else advised
    if best is not None and tier.val[best].score > tier.val[rival].score:
        gain = stage_gain(run, tier.label, rival, best)
        findings.append(f"Here {best} is the best stage, ahead of {rival} by {gain}.")
    return replace(tier, findings=[*tier.findings, *findings, *_better_checkpoint(run, tier.label)])


def _grpo_finding(gain: Gain, reached: ValScore) -> str:
    if gain.direction == "none":
        return "GRPO changed the score of no task."
    finding = f"GRPO took it to {reached.score:.2f}, a change of {gain}."
    if gain.direction == "unclear" and gain.ci95:
        tasks = "one task" if reached.episodes == 1 else f"{reached.episodes} tasks"
        finding += f" On {tasks}, that may be chance."
    return finding


def _better_checkpoint(run: RunRecord, label: str) -> list[str]:
    """A phase with `val_steps` may have passed through better weights than any stage ended with."""
    kept = [
        (record.best.val[label].score, stage, record.best.step)
        for stage, record in run.stages.items()
        if record.best and label in record.best.val
    ]
    if not kept or max(kept)[0] <= max(each.score for each in run.val(label).values()) + TIE:
        return []
    score, stage, step = max(kept)
    return [
        f"The checkpoint {stage}/{BEST}, from step {step}, scored {score:.2f}; confirm that on test tasks."
    ]
