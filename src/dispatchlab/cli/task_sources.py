"""The `tasks` command, and the ways that the other commands come by tasks."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, get_args, runtime_checkable

from typer import Option

from dispatchlab.cli import day_tasks
from dispatchlab.cli.crisis_tasks import CrisisFlags
from dispatchlab.cli.dispatching import DateOrder
from dispatchlab.cli.options import MOST_TASKS, NOT_IN_ALL, Env, Named, RulesFile, Seed, open_environment
from dispatchlab.cli.output import note, progress_bar, refuse_to_overwrite
from dispatchlab.envs import Environment, Task
from dispatchlab.envs.formats import Split
from dispatchlab.envs.task_files import load_tasks, save_tasks
from dispatchlab.errors import InputError
from dispatchlab.parallel import run_jobs

DEFAULT_EPISODES = 100
_DEFAULT_TASKS = 100


@runtime_checkable
class LimitsAll(Protocol):
    """An environment with tiers that `--tier all` leaves out, and that must be named."""

    tiers_in_all: tuple[str, ...]


def write_tasks(
    env: Env,
    output: Annotated[
        Path, Option("--output", "-o", readable=False, help="The file to write; with --split all, a folder.")
    ],
    tier: Annotated[
        str | None,
        Option(help=f"Such as easy or kolkata; 1 to 4 for courier; a list with commas; or all. {NOT_IN_ALL}"),
    ] = None,
    split: Annotated[Literal[Split, "all"], Option(help="The splits share no tasks.")] = "train",
    count: Annotated[int | None, Option(min=1, max=MOST_TASKS, help="100 if left out.")] = None,
    seed: Seed = 0,
    named: Named = False,
    rules: RulesFile = None,
    from_amazon: Annotated[
        Path | None, Option(metavar="DIR", help="pack_route: cut tasks from the Amazon challenge's files.")
    ] = None,
    orders: day_tasks.Orders = None,
    parcels: day_tasks.Parcels = None,
    stops: day_tasks.Stops = None,
    day_stops: day_tasks.DayStops = None,
    fleet: day_tasks.Fleet = None,
    vans: day_tasks.Vans = None,
    capacity_l: day_tasks.CapacityL = None,
    shift: day_tasks.Shift = None,
    depot: day_tasks.Depot = None,
    times: day_tasks.Times = None,
    time_unit: day_tasks.TimeUnit = None,
    speed_kmh: day_tasks.SpeedKmh = None,
    shipments: Annotated[
        Path | None,
        Option(help="shipment: your crisis, as for dispatch. With --tier, crises on its network."),
    ] = None,
    routes: Annotated[Path | None, Option(help="Its table of routes.")] = None,
    now: Annotated[str | None, Option(metavar="TIME", help="The moment that its tables describe.")] = None,
    date_order: DateOrder = None,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=HEADING", help="A table's column with an unusual name.")
    ] = None,
) -> None:
    """Generate tasks, or make one from your own day."""
    environment = open_environment(env, rules)
    day = day_tasks.DayFlags(
        orders, parcels, stops, day_stops, fleet, vans, capacity_l, shift, depot, times, time_unit, speed_kmh
    )
    if (day.given or from_amazon) and env != "pack_route":
        raise InputError(f"{next(iter(day.given), '--from-amazon')} is for pack_route alone")
    if bool(day.given) + named + (from_amazon is not None) > 1:
        raise InputError(f"choose one of --named, --from-amazon and {next(iter(day.given), '--orders')}")
    if split == "all" and (orders or parcels or named):
        raise InputError("--split all is for generated tasks; --named, --orders and --parcels make just one")
    if (stops and tier) or (orders and (tier or count)):
        raise InputError("--orders makes one day, and --stops makes --count days; neither has a --tier")
    own_days = day.network(column or ()) if stops else None
    crisis, todays_tasks = CrisisFlags(shipments, routes, now, date_order), None
    if crisis.given:
        crisis.check(env, named)
        if tier or count or split == "all":
            environment = crisis.network(column or ())
        else:
            todays_tasks = crisis.tasks(output.stem, column or ())
    tier, count = tier or next(iter(environment.tiers), ""), count or _DEFAULT_TASKS
    for part, path in _targets(environment, split, output).items():
        refuse_to_overwrite(path, *day.files, rules, shipments, routes)
        tasks: list[Task]
        if todays_tasks:
            tasks = todays_tasks
        elif own_days:
            tasks = _run(own_days(part, count, seed), count)
        elif day.given:
            tasks = [day.task(path.stem, column or ())]
        elif from_amazon:
            from dispatchlab.envs.pack_route.sources.amazon import amazon_jobs

            tasks = _run(amazon_jobs(from_amazon, environment.resolve_tier(tier), part, count, seed), count)
        else:
            tasks = generate(environment, tier, part, count, seed, named)
        _tell_terms(environment, tasks)
        save_tasks(path, environment, tasks, part)
        note(f"Wrote {len(tasks)} task{'s' * (len(tasks) > 1)} to {path}")


def _targets(environment: Environment[Any], split: Split | Literal["all"], output: Path) -> dict[Split, Path]:
    if split != "all":
        if output.is_dir():
            raise InputError(f"{output}: is a folder; name a file, or give --split all")
        return {split: output}
    if output.is_file():
        raise InputError(f"{output}: is a file, but --split all writes into a folder")
    return {each: output / f"{each}{environment.file_format.suffix}" for each in get_args(Split)}


def generate(
    environment: Environment[Any], tier: str, split: Split, count: int, seed: int, named: bool
) -> list[Task]:
    """Several tiers take turns."""
    tiers = _tiers(environment, tier)
    if named:
        return list(map(environment.named, tiers))
    turns = (divmod(number, len(tiers)) for number in range(count))
    return _run((partial(environment.task, tiers[turn], split, index, seed) for index, turn in turns), count)


def _tiers(environment: Environment[Any], names: str) -> list[str]:
    every = environment.tiers_in_all if isinstance(environment, LimitsAll) else environment.tiers
    listed: list[str] = []
    for name in map(str.strip, names.split(",")):
        listed += every if name.lower() == "all" and every else [name]
    return list(dict.fromkeys(map(environment.resolve_tier, listed)))


def choose(
    environment: Environment[Any],
    tier: str | None,
    source: str | None,
    split: Split,
    count: int | None,
    seed: int,
    named: bool,
) -> list[tuple[str, Task]]:
    """Generated tasks or those of a file, each after its tier."""
    if tier is not None and source is None:
        tiers = _tiers(environment, tier)
        tasks = generate(environment, tier, split, count or DEFAULT_EPISODES * len(tiers), seed, named)
        return list(zip(cycle(tiers), tasks))
    if source is not None and tier is None and not named:
        return [
            (environment.tier_of(task) or "file", task) for task in load(environment, source, split)[:count]
        ]
    raise InputError("give either --tier (with or without --named) or --tasks")


def load(environment: Environment[Any], source: str, split: Split = "test") -> list[Task]:
    tasks = load_tasks(environment, source, split)
    _tell_terms(environment, tasks)
    return tasks


def _run(jobs: Iterable[Callable[[], Task]], count: int) -> list[Task]:
    with progress_bar() as progress:
        return list(progress.track(run_jobs(jobs), total=count, description="Generating"))


def _tell_terms(environment: Environment[Any], tasks: list[Task]) -> None:
    for notice in dict.fromkeys(filter(None, map(environment.notice, tasks))):
        note(notice)
