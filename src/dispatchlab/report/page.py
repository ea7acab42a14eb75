"""From a run's record to the page. The template escapes all text, and pictures are inert images."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from dispatchlab.config import PHASES, Curriculum
from dispatchlab.drawing import render
from dispatchlab.envs import Fault
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from dispatchlab.report.charts import draw_curve, draw_scores
from dispatchlab.report.reading import RunRecord, ValEpisode
from dispatchlab.rewards import ALL_REWARDS
from dispatchlab.runs import WARM_START, RunFolder
from dispatchlab.terminal import printable

_CURVES = {"score": "score"} | {f"rewards/{name}/mean": name for name in ALL_REWARDS.by_name()}
_CURVES |= {"tied_groups": "share of tied groups"}


@dataclass(frozen=True)
class Play:
    stage: str
    episode: ValEpisode
    picture: str | None


def render_report(folder: RunFolder) -> str:
    run = RunRecord(folder)
    config = next((each.config for each in reversed(run.stages.values()) if each.config), None)
    if config is None:
        raise InputError(f"{folder.path}: no stage's config can be read: {' '.join(run.missing)}")
    labels = list(dict.fromkeys(label for result in run.results.values() for label in result.val))
    scores = {
        label: {name: result.val[label] for name, result in run.results.items() if label in result.val}
        for label in labels
    }
    plays = {label: _before_and_after(run, config.curriculum, label) for label in labels}
    in_val = {name: [each.faults for each in stage.episodes] for name, stage in run.stages.items()}
    in_training = {name: run.stages[name].steps for name in PHASES}
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["printable"] = printable
    return templates.get_template("report.html").render(
        name=folder.path.resolve().name,
        config=config,
        missing=run.missing,
        results=run.results,
        scores=scores,
        score_charts={
            label: _picture(partial(draw_scores, label=label, scores=scores[label])) for label in labels
        },
        curves=dict(_curves(run)),
        penalties={"Val, greedy": _fault_rates(in_val, ""), "Training": _fault_rates(in_training, "faults/")},
        plays={label: each for label, each in plays.items() if each},
    )


def _picture(paint: Callable[[Figure], None]) -> str:
    return f"data:image/svg+xml;base64,{b64encode(render(paint)).decode()}"


def _curves(run: RunRecord) -> Iterator[tuple[str, str]]:
    phases = {name: run.stages[name].steps for name in PHASES}
    keys = dict.fromkeys(key for rows in phases.values() for row in rows for key in row)
    kinds = {key: key.replace("/", " ") for key in keys if key.endswith("/score")}
    curves = [(title, key, phases) for key, title in (_CURVES | (kinds if len(kinds) > 1 else {})).items()]
    for title, key, stages in [
        *curves,
        ("warm start loss", "loss", {WARM_START: run.stages[WARM_START].steps}),
    ]:
        if any(row.get(key) is not None for rows in stages.values() for row in rows):
            yield title, _picture(partial(draw_curve, title=title, key=key, stages=stages))


def _fault_rates(
    stages: Mapping[str, Sequence[Mapping[str, Any]]], prefix: str
) -> dict[str, dict[str, float]] | None:
    """The mean count an episode at each stage, for the faults that were made at all; `None` with no data."""
    rates = {
        str(fault): {
            name: fmean(row.get(prefix + fault) or 0 for row in rows) for name, rows in stages.items() if rows
        }
        for fault in Fault
    }
    return (
        {fault: each for fault, each in rates.items() if any(each.values())} if any(stages.values()) else None
    )


def _before_and_after(run: RunRecord, curriculum: Curriculum, label: str) -> list[Play]:
    """The first val task, so that nothing is picked for looking good."""
    firsts = {
        name: episode
        for name, stage in run.stages.items()
        if (episode := next((each for each in stage.episodes if each.val == label), None))
    }
    source = next((each for each in curriculum.val if each.label == label), curriculum.val[0])
    plays = []
    for name in dict.fromkeys([*firsts][:1] + [*firsts][-1:]):
        episode, picture = firsts[name], None
        with run.noting_gaps():
            environment = source.environment
            tasks = load_tasks(environment, str(run.folder.val_tasks(source.env)))
            if (task := next((each for each in tasks if each.id == episode.id), None)) is None:
                raise InputError(
                    f"The task {episode.id} is not among the stored val tasks, so it isn't drawn."
                )
            picture = _picture(
                partial(environment.draw, task=task, replies=episode.replies, mode=episode.mode)
            )
        plays.append(Play(name, episode, picture))
    return plays
