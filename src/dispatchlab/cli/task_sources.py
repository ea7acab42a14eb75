"""The `tasks` command, and the ways that the other commands come by tasks."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dispatchlab.cli.options import MOST_TASKS, Env, Named, Output, Seed
from dispatchlab.cli.output import note, progress_bar, refuse_to_overwrite
from dispatchlab.envs import Environment, Task, get_environment
from dispatchlab.envs.base import Split
from dispatchlab.envs.task_files import load_tasks, save_tasks
from dispatchlab.errors import InputError
from dispatchlab.parallel import run_jobs


def write_tasks(
    env: Env,
    output: Output,
    tier: Annotated[str, Option(help="easy, medium or hard.")] = "easy",
    split: Annotated[Split, Option(help="The splits share no tasks.")] = "train",
    count: Annotated[int, Option(min=1, max=MOST_TASKS)] = 100,
    seed: Seed = 0,
    named: Named = False,
    from_amazon: Annotated[
        Path | None, Option(metavar="DIR", help="pack_route: cut tasks from the Amazon challenge's files.")
    ] = None,
    parcels: Annotated[
        Path | None, Option(help="pack_route: your own day's CSV of id, stop, volume_l.")
    ] = None,
    times: Annotated[Path | None, Option(help="Its square CSV of seconds, the depot first.")] = None,
    vans: Annotated[int | None, Option(min=1, help="Its number of vans.")] = None,
    capacity_l: Annotated[float | None, Option(help="The litres that each van holds.")] = None,
) -> None:
    """Generate tasks, or make one from your own day."""
    environment = get_environment(env)
    day = {"--parcels": parcels, "--times": times, "--vans": vans, "--capacity-l": capacity_l}
    own_day = any(value is not None for value in day.values())
    if (own_day or from_amazon) and env != "pack_route":
        raise InputError(f"--from-amazon and {', '.join(day)} are for pack_route alone")
    if own_day + named + (from_amazon is not None) > 1:
        raise InputError("choose one of --named, --from-amazon and --parcels")
    tasks: list[Task]
    if parcels and times and vans and capacity_l is not None:
        from dispatchlab.envs.pack_route.own_day import read_day

        refuse_to_overwrite(output, parcels, times)
        tasks = [read_day(output.stem, parcels, times, vans, capacity_l, note)]
    elif own_day:
        raise InputError(f"your own day also needs {', '.join(flag for flag in day if day[flag] is None)}")
    elif from_amazon:
        from dispatchlab.envs.pack_route.amazon import amazon_jobs

        tasks = _run(amazon_jobs(from_amazon, environment.resolve_tier(tier), split, count, seed), count)
    else:
        tasks = generate(environment, tier, split, count, seed, named)
    _tell_terms(environment, tasks)
    save_tasks(output, tasks)
    note(f"Wrote {len(tasks)} task{'s' * (len(tasks) > 1)} to {output}")


def generate(
    environment: Environment[Any], tier: str, split: Split, count: int, seed: int, named: bool
) -> list[Task]:
    if named:
        return [environment.named(tier)]
    return _run((partial(_task, environment.name, tier, split, index, seed) for index in range(count)), count)


def load(environment: Environment[Any], source: str, split: Split = "test") -> list[Task]:
    tasks = load_tasks(environment, source, split)
    _tell_terms(environment, tasks)
    return tasks


def _task(env: str, tier: str, split: Split, index: int, seed: int) -> Any:
    """Takes the environment by name, since it is sent to other processes."""
    return get_environment(env).task(tier, split, index, seed)


def _run(jobs: Iterable[Callable[[], Task]], count: int) -> list[Task]:
    with progress_bar() as progress:
        return list(progress.track(run_jobs(jobs), total=count, description="Generating"))


def _tell_terms(environment: Environment[Any], tasks: list[Task]) -> None:
    for notice in dict.fromkeys(filter(None, map(environment.notice, tasks))):
        note(notice)
