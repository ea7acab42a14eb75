"""The commands that follow from a verdict."""

import json
import shlex
from collections import defaultdict

from dispatchlab.report.reading import RunRecord
from dispatchlab.report.verdict import Verdict
from dispatchlab.stage import BASE


def next_commands(run: RunRecord, verdict: Verdict) -> dict[str, list[str]]:
    """Commands for a shell, under what they are for. There are none until a stage is worth using."""
    stage = verdict.stage_to_use
    if stage is None or stage == BASE:
        return {}
    # `eval` takes the first policy as the one to beat.
    rival = verdict.start if stage.is_phase else max(run.results)
    stages = sorted({stage, rival or stage} - {BASE})
    policies = [word for each in stages for word in ("--policy", f"model:{run.folder.stage(each).path}")]
    export = ["export", str(run.folder.path), "--stage", stage.name, "-o", f"{run.name}-{stage}"]
    return {
        "Confirm it on unseen test tasks": [
            _command("eval", *tasks, *policies) for tasks in _tests(run, verdict)
        ],
        "Export the model": [_command(*export)],
    }


def _tests(run: RunRecord, verdict: Verdict) -> list[list[str]]:
    """The arguments that choose test tasks, for each environment, mode and set of rules that was trained."""
    tiers: dict[tuple[str, str | None, str], list[str]] = defaultdict(list)
    for each in [each for each in verdict.tiers if each.trained] or verdict.tiers:
        source = run.source(each.label)
        rules = json.dumps(source.rules, sort_keys=True) if source.rules else ""
        tiers[source.env, source.mode, rules] += [source.tier] if source.tier else []
    tests = []
    for (env, mode, rules), names in tiers.items():
        tasks = ["--tier", ",".join(dict.fromkeys(names))] if names else ["--tasks", "YOUR_TEST_TASKS"]
        tasks += ["--rules", "YOUR_RULES_FILE"] if rules else []
        tests.append([env, *tasks, "--mode", mode] if mode else [env, *tasks])
    return tests


def _command(*words: str) -> str:
    return shlex.join(["dispatchlab", *words])
