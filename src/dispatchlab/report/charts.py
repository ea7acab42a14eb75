"""The report's charts."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dispatchlab.drawing import render
from dispatchlab.report.curves import Curve, Point, val_within_phases
from dispatchlab.report.reading import RunRecord
from dispatchlab.stage import Stage
from dispatchlab.terminal import caption

_COLOURS = ("#1f6fb2", "#d9730d", "#2e8b57", "#b0386a", "#6f52b5", "#7a6a1f")
_GREY = "#6b7682"
_MOST_POINTS = 200
"""For each chart. Longer curves are averaged in bins, which keeps the page small."""
_LEAST_SPAN = 0.2
"""Of the vertical axis, so that noise does not look like learning."""
_MOST_LEVEL_LABELS = 6


def picture(paint: Callable[[Figure], None]) -> str:
    """As an image's address, in which no text can act on the page."""
    return f"data:image/svg+xml;base64,{b64encode(render(paint)).decode()}"


def colour_of(stage: Stage) -> str:
    return _COLOURS[(stage.position - 2) % len(_COLOURS)] if stage.is_phase else _GREY


def draw_curve(figure: Figure, curve: Curve) -> None:
    """Each step as a dot, and a moving mean through those of each stage."""
    axes, steps_a_bin = figure.subplots(), ceil(len(curve.values) / _MOST_POINTS)
    for stage, points in curve.points.items():
        if points:
            bins = np.array_split(np.array(points), ceil(len(points) / steps_a_bin))
            steps, values = np.array([each.mean(axis=0) for each in bins]).T
            alpha = 0.4 if len(bins) > 1 else 1  # a lone dot has no line to show it
            axes.plot(steps, values, ".", color=colour_of(stage), alpha=alpha, markeredgewidth=0)
            axes.plot(steps, _moving_mean(values.tolist()), color=colour_of(stage), linewidth=2)
    low, high = axes.get_ylim()
    padding = max(0, _LEAST_SPAN - (high - low)) / 2
    axes.set(title=caption(curve.title, 50), xlabel="step", ylim=(low - padding, high + padding))
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    figure.set_size_inches(3.9, 2.2)


def _moving_mean(values: Sequence[float]) -> list[float]:
    reach = max(2, len(values) // 20)
    return [float(np.mean(values[max(0, at - reach) : at + reach + 1])) for at in range(len(values))]


def draw_val(
    figure: Figure, label: str, runs: Mapping[str, RunRecord], baselines: Mapping[str, float]
) -> None:
    """Each run's val score from stage to stage with its interval, against the baselines."""
    axes = figure.subplots()
    stages = sorted(
        {stage for run in runs.values() for stage in (*run.val(label), *val_within_phases(run, label))}
    )
    for number, (name, run) in enumerate(runs.items()):
        shift = 0.12 * (number - (len(runs) - 1) / 2)  # so that one run's bars hide none of the other's
        places = {stage: place + shift for place, stage in enumerate(stages)}
        _draw_run(axes, run, label, places, _COLOURS[number], name if len(runs) > 1 else None)
    for (name, score), style in zip(baselines.items(), ("-", "--", ":"), strict=False):
        axes.axhline(
            score,
            color=_GREY,
            linestyle=style,
            linewidth=1,
            zorder=0,
            label=f"{caption(name, 26)} {score:.2f}",
        )
    ticks = {stage: stage.name for stage in stages}
    crowded = len(stages) > _MOST_LEVEL_LABELS
    if len(runs) == 1 and not crowded:
        ticks |= {stage: f"{stage}\n{each.score:.2f}" for stage, each in run.val(label).items()}
    axes.set_xticks(range(len(stages)), ticks.values(), rotation=60 if crowded else 0)
    axes.set(xlim=(-0.4, len(stages) - 0.6), ylim=(-0.04, 1.06), ylabel="val score")
    if baselines or len(runs) > 1:
        figure.legend(loc="outside lower center", ncols=3, columnspacing=1, handletextpad=0.4, fontsize=8)
    figure.set_figheight(2.6)


def _draw_run(
    axes: Axes, run: RunRecord, label: str, places: Mapping[Stage, float], colour: str, name: str | None
) -> None:
    val, within = run.val(label), val_within_phases(run, label)
    ends = {stage: (places[stage], each.score) for stage, each in val.items()}
    for stage, place in places.items():
        during = [(place - 1 + share, score) for share, score in within.get(stage, ())]
        path = [ends.get(parent) if (parent := run.parent(stage)) else None, *during, ends.get(stage)]
        if stage in ends or during:
            axes.plot(*zip(*filter(None, path), strict=True), color=colour, marker=".", markersize=4)
    for stage, (place, _) in ends.items():
        axes.vlines(place, *val[stage].ci95, color=colour, alpha=0.3, linewidth=4)
    axes.plot(*zip(*ends.values(), strict=True), "o", color=colour, markersize=5, label=name)


def draw_pairs(figure: Figure, pairs: Sequence[Point]) -> None:
    """A dot for each task."""
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=1)
    axes.plot(*zip(*pairs, strict=True), "o", color=_COLOURS[0], alpha=0.55, markeredgewidth=0)
    axes.set(title="B did better on the tasks above the line", xlabel="A's score", ylabel="B's score")
    figure.set_figheight(2.6)
