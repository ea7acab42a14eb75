"""The `audit` command."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option

from dispatchlab.audit.trial import Trial, hold_trial
from dispatchlab.cli.options import Overrides
from dispatchlab.cli.output import print_table, progress_bar
from dispatchlab.config import Curriculum, Phase, Source, load_curriculum, shipped
from dispatchlab.envs import Problem, get_environment
from dispatchlab.envs.task_files import load_tasks
from dispatchlab.errors import InputError
from dispatchlab.parallel import run_jobs
from dispatchlab.terminal import printable

_LONGEST_SHOWN = 400


def audit(
    env: Annotated[str | None, Argument(metavar="[ENV]", help="Only this environment.")] = None,
    curriculum: Annotated[
        str | None, Option(metavar="NAME|FILE", help="By default ENV's own, or all the shipped ones.")
    ] = None,
    overrides: Overrides = None,
    tasks: Annotated[str | None, Option(help="Play these, not generated tasks.")] = None,
    episodes: Annotated[int, Option(min=1, max=10_000, help="Tasks of each kind.")] = 20,
    mutants: Annotated[int, Option(min=0, help="Scripts that the search tries on each of four tasks.")] = 300,
    seed: Annotated[int, Option(help="For the tasks and the search.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Try to cheat each phase's rewards. Exits 1 if that pays."""
    if env is not None:
        get_environment(env)
    if env and not curriculum and env not in shipped("curricula"):
        raise InputError(f"no shipped curriculum trains on {env}; give --curriculum")
    names = [curriculum or env] if curriculum or env else shipped("curricula")
    kinds = _kinds([load_curriculum(str(name), overrides or ()) for name in names], env, tasks is not None)
    if not kinds:
        raise InputError(f"no phase of {curriculum} trains on {env}")
    if tasks and len({source.env for source, _ in kinds}) > 1:
        raise InputError("--tasks serves one environment; name it")
    jobs = [partial(_trial, source, phases, tasks, episodes, mutants, seed) for source, phases in kinds]
    with progress_bar() as progress:
        results = progress.track(run_jobs(jobs), len(jobs), description="Auditing")
        trials = [(source.label, trial) for (source, _), trial in zip(kinds, results, strict=True)]
    breaches = [f"{label}: {breach}" for label, trial in trials for breach in trial.breaches]
    if as_json:
        rows = [{"tasks": label, **asdict(trial)} for label, trial in trials]
        print(json.dumps({"passed": not breaches, "trials": rows}))
    else:
        for label, trial in trials:
            _show(label, trial)
        print(
            printable("\n".join([*breaches, f"Failed: {len(breaches)} breaches" if breaches else "Passed"]))
        )
    raise Exit(1 if breaches else 0)


def _kinds(
    curricula: Sequence[Curriculum], env: str | None, from_file: bool
) -> list[tuple[Source, dict[str, Phase]]]:
    """Each kind of task once, with all the phases that train on it."""
    kinds: dict[str, tuple[Source, dict[str, Phase]]] = {}
    for curriculum in curricula:
        for reward in curriculum.own_rewards.own.values():
            reward.load()
        for stage, phase in curriculum.phases.items():
            name = f"{curriculum.name} {stage}" if len(curricula) > 1 else stage.name
            for source in (each for each in phase.tasks if env in (None, each.env)):
                source = source.model_copy(update={"tier": None}) if from_file else source
                _, phases = kinds.setdefault(source.model_dump_json(exclude={"share"}), (source, {}))
                phases[name] = phase
    return list(kinds.values())


def _trial(
    source: Source, phases: Mapping[str, Phase], tasks: str | None, episodes: int, mutants: int, seed: int
) -> Trial:
    environment = source.environment
    if tasks is not None:
        chosen = load_tasks(environment, tasks)[:episodes]
    elif source.tier is not None:
        chosen = [environment.task(source.tier, "val", index, seed) for index in range(episodes)]
    else:
        raise InputError(f"the curriculum names no tier for {source.env}; give --tasks")
    mode = environment.resolve_mode(source.mode)
    rewards = {name: phase.rewards for name, phase in phases.items()}
    critics = {name: phase.critic for name, phase in phases.items() if phase.credit == "reply"}
    return hold_trial([Problem(environment, task, mode) for task in chosen], rewards, mutants, seed, critics)


def _show(label: str, trial: Trial) -> None:
    rows = [
        [name, f"{each.score:.2f}", *(f"{reward:.3f}" for reward in each.rewards.values())]
        for name, each in trial.standings.items()
    ]
    print_table([label, "score", *(phase.replace(" ", "\n") for phase in trial.finds)], rows)
    phase, find = max(trial.finds.items(), key=lambda each: each[1].gain)
    print(
        printable(f"Best script found: reward {find.gain:+.3f} against the reference's in {phase}, "), end=""
    )
    print(printable(f"score {find.score:.2f}, on {find.task_id}"))
    for reply in find.replies:
        shown = reply if len(reply) <= _LONGEST_SHOWN else f"{reply[:_LONGEST_SHOWN]}..."
        print(printable(f"  {shown}"))
    for phase, tries in trial.shirking.items():
        if closest := min(tries, key=lambda each: each.worked - each.shirked, default=None):
            earns = f"{closest.shirker} earns {closest.shirked - closest.worked:+.3f}"
            print(
                printable(f"Leaving the work to the critic in {phase}: {earns} against the {closest.worker}")
            )
    print()
