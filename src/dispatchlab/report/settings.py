"""How a run was set up, how long it took, and on what."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from dispatchlab.config import Source
from dispatchlab.report.reading import RunRecord, StageRecord
from dispatchlab.stage import BASE, Stage
from dispatchlab.stage_config import StageConfig, flatten

_UNSET = "not set"


@dataclass(frozen=True)
class StageSummary:
    stage: Stage
    steps: str
    tasks: str
    method: str
    learning_rate: str
    training_seconds: float | None
    val_seconds: float | None


def stage_summaries(run: RunRecord) -> list[StageSummary]:
    return [_summary(stage, record) for stage, record in run.stages.items()]


def _summary(stage: Stage, record: StageRecord) -> StageSummary:
    config, val_seconds = record.config, record.timing.val_seconds if record.timing else None
    times = [row["step_time"] for row in record.steps if row.get("step_time") is not None]
    done = record.result.steps if record.result else len(record.steps)
    seconds = sum(times) if times else None
    if config is None or stage == BASE:
        return StageSummary(stage, str(done), "", "", "", seconds, val_seconds)
    steps = str(done) if done == config.steps else f"{done} of {config.steps}"
    tasks = config.tasks.source if config.tasks else _mix(config.curriculum.sources(stage))
    return StageSummary(
        stage, steps, tasks, _method(config), f"{config.learning_rate:.2g}", seconds, val_seconds
    )


def _method(config: StageConfig) -> str:
    if not config.stage.is_phase:
        return f"imitates {config.curriculum.warmstart.teacher or 'the default teacher'}"
    phase = config.phase
    if phase.credit == "reply":
        late = f", in the last {phase.last_replies} replies of an episode" if phase.last_replies else ""
        return f"groups of {phase.group_size} replies, critic {phase.critic}{late}"
    return f"groups of {phase.group_size} episodes"


def _mix(sources: tuple[Source, ...]) -> str:
    return ", ".join(map(_describe_source, sources))


def _describe_source(source: Source) -> str:
    rules = f" {json.dumps(source.rules, sort_keys=True)}" if source.rules else ""
    share = f" (share {source.share})" if source.share > 1 else ""
    return source.label + rules + share


def machines(run: RunRecord) -> dict[str, list[Stage]]:
    """A sentence on each set of hardware and libraries, with the stages that ran on it."""
    found = defaultdict(list)
    for stage, record in run.stages.items():
        if timing := record.timing:
            versions = ", ".join(f"{name} {version}" for name, version in timing.versions.items())
            found[f"{timing.hardware}, in {timing.precision}; {versions}"].append(stage)
        elif record.arguments and record.result:
            device = "A CPU" if record.arguments.use_cpu else "A GPU"
            half = "bf16" if record.arguments.bf16 else "fp16" if record.arguments.fp16 else None
            found[f"{device}, in {half or 'fp32'}; its name was not recorded"].append(stage)
    return dict(found)


def all_settings(run: RunRecord) -> dict[str, str]:
    """Those of the run and of each stage that has begun, by their names on the command line."""
    config, curriculum = run.config, run.config.curriculum
    stage_keys = {"warmstart", *(stage.name for stage in curriculum.phases)}
    settings: dict[str, Any] = {"--curriculum": curriculum.name, "--profile": config.profile.name}
    for flag, file in (("--tasks", config.tasks), ("--eval-tasks", config.eval_tasks)):
        settings[flag] = f"{file.source} (digest {file.sha256[:12]})" if file else None
    settings |= config.profile.model_dump(mode="json", exclude={"format_version", "name"})
    settings |= curriculum.model_dump(mode="json", exclude={"format_version", "name", *stage_keys})
    settings["val"] = _mix(curriculum.val)
    for stage, record in run.stages.items():
        if record.config and stage != BASE:
            own = record.config.curriculum
            settings[stage.name] = own.model_dump(mode="json")[stage.name] | {
                "tasks": _mix(own.sources(stage)),
                "--init-from": record.config.init_from,
            }
    return {key: _as_text(value) for key, value in flatten(settings) if value is not None}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differing_settings(first: RunRecord, second: RunRecord) -> dict[str, tuple[str, str]]:
    """Both runs' values. A stage that only one has is one row, and so is a change made to several stages."""
    ours, theirs = all_settings(first), all_settings(second)
    shared = first.stages.keys() & second.stages.keys()
    differences: dict[str, tuple[str, str]] = {}
    stages_by_change = defaultdict(list)
    for key in ours | theirs:
        values = ours.get(key, _UNSET), theirs.get(key, _UNSET)
        name, _, setting = key.partition(".")
        if values[0] == values[1]:
            continue
        if (stage := Stage.named(name)) is None:
            differences[key] = values
        elif stage in shared:
            stages_by_change[setting, values].append(name)
    for (setting, values), names in stages_by_change.items():
        differences[f"{names[0]}.{setting}" if len(names) == 1 else f"{setting}, in {', '.join(names)}"] = (
            values
        )
    steps = [{each.stage: each.steps for each in stage_summaries(run)} for run in (first, second)]
    for stage in sorted({*steps[0], *steps[1]} - {BASE}):
        values = steps[0].get(stage, "none"), steps[1].get(stage, "none")
        if values[0] != values[1]:
            differences[f"steps trained in {stage}"] = values
    return differences
