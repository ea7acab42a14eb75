"""The series that the charts show, and which of them say anything about this run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dispatchlab.report.reading import RunRecord
from dispatchlab.stage import BASE, WARM_START, Stage

Point = tuple[float, float]

_FLAT = 0.01
_DISTINCT = 0.02
"""A baseline this close to the solver, to the teacher or to doing nothing adds nothing."""


@dataclass(frozen=True)
class Curve:
    title: str
    points: Mapping[Stage, list[Point]]
    """Each stage's values by step. Steps count on from one phase to the next."""
    always_drawn: bool = False

    @property
    def values(self) -> list[float]:
        return [value for points in self.points.values() for _, value in points]

    @property
    def says_something(self) -> bool:
        return self.always_drawn or max(self.values) - min(self.values) >= _FLAT


def training_curves(run: RunRecord) -> list[Curve]:
    """Those that have any point, the most telling first."""
    return [curve for curve in _curves(run) if curve.values]


def has_critic(run: RunRecord, stage: Stage) -> bool:
    config = run.stages[stage].config or run.config
    return stage in config.curriculum.phases and config.curriculum.phases[stage].credit == "reply"


def _curves(run: RunRecord) -> Iterator[Curve]:
    phases = run.phases
    keys = list(dict.fromkeys(key for rows in phases.values() for row in rows for key in row))
    with_critic = {stage for stage in phases if has_critic(run, stage)}
    suffix = ", with the critic" if with_critic else ""

    def of(key: str) -> dict[Stage, list[Point]]:
        return _points(phases, dict.fromkeys(phases, key))

    own_score = {stage: "episodes/score" if stage in with_critic else "score" for stage in phases}
    yield Curve("score of the model's own episodes", _points(phases, own_score))
    yield Curve(f"total reward{suffix}", of("reward"))
    for name in (match[1] for key in keys if (match := re.fullmatch("rewards/(.+)/mean", key))):
        points = of(f"rewards/{name}/mean")
        if name == "plan_grade" and not with_critic and _same(points, of("score")):
            continue
        yield Curve(name + suffix, points, always_drawn=name in run.config.curriculum.own_rewards.own)
    kinds = [key for key in keys if key.endswith("/score") and not key.startswith(("val/", "episodes/"))]
    if len(kinds) > 1:
        yield from (Curve(key.replace("/", " ") + suffix, of(key)) for key in kinds)
    yield Curve("share of tied groups", of("tied_groups"))
    yield Curve("entropy of a reply, in nats", of("reply_entropy"))
    yield Curve("share of rollouts cut off", of("cut_off"))
    if WARM_START in run.stages:
        yield Curve(
            "warm start loss", _points({WARM_START: run.stages[WARM_START].steps}, {WARM_START: "loss"})
        )


def _points(
    stages: Mapping[Stage, list[dict[str, Any]]], keys: Mapping[Stage, str]
) -> dict[Stage, list[Point]]:
    points, earlier = {}, 0
    for stage, rows in stages.items():
        steps = enumerate(rows, start=earlier + 1)
        points[stage] = [
            (float(step), row[keys[stage]]) for step, row in steps if row.get(keys[stage]) is not None
        ]
        earlier += len(rows)
    return points


def _same(ours: Mapping[Stage, list[Point]], theirs: Mapping[Stage, list[Point]]) -> bool:
    mine, others = Curve("", ours).values, Curve("", theirs).values
    return len(mine) == len(others) and all(abs(a - b) < _FLAT for a, b in zip(mine, others, strict=True))


def val_within_phases(run: RunRecord, label: str) -> dict[Stage, list[Point]]:
    """The scores that `val_steps` took, each at the share of its phase that was done."""
    key, within = f"val/{label}/score", {}
    for stage, rows in run.phases.items():
        record = run.stages[stage]
        length = max(len(rows), record.config.steps if record.config and not record.result else 0)
        points = [
            (step / length, row[key]) for step, row in enumerate(rows, start=1) if row.get(key) is not None
        ]
        if points:
            within[stage] = points
    return within


def telling_baselines(run: RunRecord, label: str) -> dict[str, float]:
    """The solver, the run's teacher, and of the scripted policies between them the nearest to the model."""
    val = run.val(label)
    baselines = val[BASE].baselines if BASE in val else {}
    shown = {"solver": baselines["reference"]} if "reference" in baselines else {}
    teacher, floor = run.config.curriculum.warmstart.teacher, 0.0
    if teacher in baselines and teacher != "reference" and WARM_START in run.stages:
        floor = shown[f"teacher ({teacher})"] = baselines[teacher]
    ceiling = shown.get("solver", 1.0)
    others = {
        name: each for name, each in baselines.items() if floor + _DISTINCT < each < ceiling - _DISTINCT
    }
    if others:
        nearest = min(others, key=lambda name: abs(others[name] - val[max(val)].score))
        shown[nearest] = others[nearest]
    return shown
