"""The last lines of `train`: the verdict, and what to run next."""

import shlex
from collections.abc import Iterator

from dispatchlab.report.next_steps import next_commands
from dispatchlab.report.reading import RunRecord
from dispatchlab.report.verdict import judge_run
from dispatchlab.train.planning.plan import RunPlan


def closing_lines(plan: RunPlan) -> Iterator[str]:
    """On the stages that were asked for. The folder may hold later ones, from an earlier command."""
    if plan.adapter is None:
        yield "No stage was trained."
        return
    run = RunRecord(plan.run, last=plan.stages[-1].stage)
    verdict = judge_run(run)
    for tier in verdict.tiers:
        if tier.trained:
            yield f"\n{tier.label}: {' '.join(tier.findings)}"
    yield f"\nThe adapter is in {plan.adapter}"
    yield f"{verdict.advice} {verdict.grounds}".strip()
    if flags := _flags_that_held_it_back(plan):
        yield f"The curriculum is not finished. To go on, repeat this command without {' and '.join(flags)}."
    report = shlex.join(["dispatchlab", "report", str(plan.run.path)])
    for purpose, commands in {"Next, see where it fails": [report], **next_commands(run, verdict)}.items():
        yield f"{purpose}:"
        yield from (f"  {command}" for command in commands)


def _flags_that_held_it_back(plan: RunPlan) -> list[str]:
    flags, results = [], plan.run.results()
    if max(plan.curriculum.phases).name not in results:
        flags.append("--phase")
    finished = ((results[each.stage.name], each.config) for each in plan.stages)
    if any(result.steps < config.steps and not result.ended_early for result, config in finished):
        flags.append("--max-steps")
    return flags
