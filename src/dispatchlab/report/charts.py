"""The report's charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dispatchlab.runs import ValScore
from dispatchlab.stage import BASE, Stage
from dispatchlab.terminal import caption

_MOST_POINTS = 150
"""For each stage. Longer ones are averaged in bins, which keeps the page small."""


def draw_curve(
    figure: Figure, title: str, key: str, stages: Mapping[Stage, Sequence[Mapping[str, Any]]]
) -> None:
    axes, start = figure.subplots(), 0
    for stage, rows in stages.items():
        points = [(start + n, row[key]) for n, row in enumerate(rows, start=1) if row.get(key) is not None]
        if points:
            bins = np.array_split(np.array(points), min(len(points), _MOST_POINTS))
            steps, values = np.array([each.mean(axis=0) for each in bins]).T
            colour = f"C{stage.position - 1}"
            axes.plot(steps, values, color=colour, label=stage.name, marker="." if len(points) < 40 else "")
        start += len(rows)
    axes.set(title=caption(title, 50), xlabel="step")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside lower center", ncols=4)
    figure.set_figheight(2.7)


def draw_scores(figure: Figure, label: str, scores: Mapping[str, ValScore]) -> None:
    """The model at each stage with its interval, above the scripted policies on the same tasks."""
    axes, baselines = figure.subplots(), scores[BASE.name].baselines if BASE.name in scores else {}
    bars = {name: each.score for name, each in scores.items()}
    bars |= {caption(name, 20): score for name, score in sorted(baselines.items(), key=lambda each: each[1])}
    axes.barh(list(bars), list(bars.values()), color=["C0" if name in scores else "#b8b8b8" for name in bars])
    for row, (name, score) in enumerate(bars.items()):
        low, high = scores[name].ci95 if name in scores else (score, score)
        axes.hlines(row, low, high, color="black", lw=1)
        axes.text(high + 0.015, row, f"{score:.2f}", va="center")
    axes.set(title=caption(label, 50), xlim=(0, 1.1), xlabel="score")
    axes.invert_yaxis()
