"""From a run's record to the page. The template escapes all text, and pictures are inert images."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from dispatchlab.config import Curriculum, by_label
from dispatchlab.drawing import render
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from dispatchlab.report.charts import draw_curve, draw_scores
from dispatchlab.report.reading import RunRecord, ValEpisode
from dispatchlab.runs import RunFolder
from dispatchlab.stage import WARM_START
from dispatchlab.terminal import printable


@dataclass(frozen=True)
class Play:
    stage: str
    episode: ValEpisode
    picture: str | None


def render_report(folder: RunFolder) -> str:
    run = RunRecord(folder)
    if (config := run.config) is None:
        raise InputError(f"{folder.path}: no stage's config can be read: {' '.join(run.missing)}")
    labels = list(dict.fromkeys(label for result in run.results.values() for label in result.val))
    scores = {
        label: {name: result.val[label] for name, result in run.results.items() if label in result.val}
        for label in labels
    }
    plays = {label: _before_and_after(run, config.curriculum, label) for label in labels}
    in_val = {stage.name: [each.faults for each in record.episodes] for stage, record in run.stages.items()}
    in_training = {
        stage.name: list(map(_faults_in, filter(_sampled, rows))) for stage, rows in run.phases.items()
    }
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
        reward_names={
            label: list(dict.fromkeys(name for val in scores[label].values() for name in val.rewards))
            for label in labels
        },
        score_charts={
            label: _picture(partial(draw_scores, label=label, scores=scores[label])) for label in labels
        },
        curves=dict(_curves(run)),
        penalties={"Val, greedy": _fault_rates(in_val), "Training": _fault_rates(in_training)},
        plays={label: each for label, each in plays.items() if each},
    )


def _picture(paint: Callable[[Figure], None]) -> str:
    return f"data:image/svg+xml;base64,{b64encode(render(paint)).decode()}"


def _curves(run: RunRecord) -> Iterator[tuple[str, str]]:
    phases = run.phases
    keys = dict.fromkeys(key for rows in phases.values() for row in rows for key in row)
    titles = {"score": "score", "val/score": "val score"}
    if any(
        row.get("episodes/score") != row.get("score")
        for rows in phases.values()
        for row in rows
        if "reply_entropy" in row
    ):
        titles |= {
            "score": "score once the critic has played on",
            "episodes/score": "score of the model's own episodes",
        }
    titles |= {key: match[1] for key in keys if (match := re.fullmatch("rewards/(.+)/mean", key))}
    titles |= {"tied_groups": "share of tied groups"}
    if any(row.get("cut_off") for rows in phases.values() for row in rows):
        titles |= {"cut_off": "share of episodes cut off"}
    kinds = [key for key in keys if key.endswith("/score") and not key.startswith(("val/", "episodes/"))]
    if len(kinds) > 1:
        titles |= {key: key.replace("/", " ") for key in kinds}
    curves = [(title, key, phases) for key, title in titles.items()]
    curves.append(("warm start loss", "loss", {WARM_START: run.stages[WARM_START].steps}))
    for title, key, stages in curves:
        if any(row.get(key) is not None for rows in stages.values() for row in rows):
            yield title, _picture(partial(draw_curve, title=title, key=key, stages=stages))


def _sampled(row: Mapping[str, Any]) -> bool:
    """A batch's later iterations play no episodes."""
    return "score" in row


def _faults_in(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix("faults/"): value for key, value in row.items() if key.startswith("faults/")}


def _fault_rates(stages: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, dict[str, float]] | None:
    """The mean count an episode at each stage, for the faults that were made at all; `None` with no data."""
    rates = {
        fault: {name: fmean(row.get(fault) or 0 for row in rows) for name, rows in stages.items() if rows}
        for fault in dict.fromkeys(fault for rows in stages.values() for row in rows for fault in row)
    }
    return (
        {fault: each for fault, each in rates.items() if any(each.values())} if any(stages.values()) else None
    )


def _before_and_after(run: RunRecord, curriculum: Curriculum, label: str) -> list[Play]:
    """The first val task, so that nothing is picked for looking good."""
    firsts = {
        stage.name: episode
        for stage, record in run.stages.items()
        if (episode := next((each for each in record.episodes if each.val == label), None))
    }
    source = by_label(curriculum.val).get(label, curriculum.val[0])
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
