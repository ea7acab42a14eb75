"""Run folders in which a scripted policy plays each stage, so that their scores are real and differ."""

from functools import cache

from dispatchlab.config import by_label, load_curriculum, load_profile
from dispatchlab.envs import Problem
from dispatchlab.envs.task_files import save_tasks
from dispatchlab.evaluation import evaluate
from dispatchlab.runs import RunFolder, StageResult, Timing, ValScore
from dispatchlab.stage import BASE, Stage
from dispatchlab.stage_config import StageConfig
from tests.conftest import QUICK
from tests.helpers import SHIPMENT, write_rows

TASKS = 5


@cache
def played(tier, seed, policy):
    problems = [Problem(SHIPMENT, SHIPMENT.task(tier, "val", index, seed), "turns") for index in range(TASKS)]
    return [each.task for each in problems], evaluate(problems, SHIPMENT.policies[policy])


def scripted_run(path, *policies, settings=()):
    """`policies` play the base model, the warm start and the phases, in that order."""
    run = RunFolder(path)
    curriculum, profile = load_curriculum(QUICK[1], settings), load_profile(QUICK[3], settings)
    for position, policy in enumerate(policies):
        parent = Stage(max(0, position - 1)).name
        config = StageConfig(stage=Stage(position), curriculum=curriculum, profile=profile, parent=parent)
        _store(run, config, policy)
    return path


def _store(run, config, policy):
    folder, seed, val, rows, tasks = run.stage(config.stage), config.curriculum.seed, {}, [], []
    folder.begin(config)
    for label, source in by_label(config.curriculum.val).items():
        own_tasks, evaluation = played(source.tier, seed, policy)
        tasks += own_tasks
        rows += [row | {"val": label} for row in evaluation.transcript_rows()]
        scripts = ("reference", "idle", "random", "naive", "first_fit") if config.stage == BASE else ()
        val[label] = ValScore(
            score=evaluation.score,
            ci95=evaluation.ci95,
            episodes=TASKS,
            rewards=evaluation.rewards,
            baselines={name: played(source.tier, seed, name)[1].score for name in scripts},
        )
    save_tasks(run.val_tasks("shipment"), SHIPMENT, tasks, "val")
    write_rows(folder.transcripts, rows)
    steps = range(1, config.steps + 1)
    write_rows(folder.metrics, [{"rewards/routing/mean": n / 9, "rewards/structure/mean": 1} for n in steps])
    timing = Timing(val_seconds=100, hardware="A test's CPU", precision="fp32", versions={})
    folder.finish(StageResult(steps=config.steps, val=val), timing)
