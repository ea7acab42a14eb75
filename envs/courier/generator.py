"""Scenarios for the four subtasks."""

from dataclasses import dataclass, field
from itertools import product
from random import Random

from dispatchlab.envs.courier.grading import headroom
from dispatchlab.envs.courier.rules import Rules
from dispatchlab.envs.courier.simulation import expect
from dispatchlab.envs.courier.solvers import solve
from dispatchlab.envs.courier.task import CHARGER, FREE, ICE, LIGHT, WALL, WIND, CourierTask, Parcel, Scenario
from dispatchlab.envs.courier.world import UNREACHABLE, World, world_of
from dispatchlab.errors import InputError

_LEAST_HEADROOM = 1.0
_MOST_DRAWS = 200


@dataclass(frozen=True)
class _Subtask:
    """Each pair is a range to draw from."""

    side: tuple[int, int]
    parcels: tuple[int, int]
    spare_steps: tuple[int, int]
    """Beyond those that the parcels take in their listed order."""
    density: dict[str, float] = field(default_factory=lambda: {WALL: 0.15})
    chargers: tuple[int, int] = (0, 0)
    scarce_energy: bool = False


SUBTASKS = {
    1: _Subtask(side=(4, 7), parcels=(1, 1), spare_steps=(6, 14)),
    2: _Subtask(side=(6, 9), parcels=(2, 5), spare_steps=(8, 20), chargers=(2, 3), scarce_energy=True),
    3: _Subtask((9, 12), (2, 4), (12, 24), {WALL: 0.15, ICE: 0.08, WIND: 0.06, LIGHT: 0.04}, chargers=(1, 2)),
    4: _Subtask((4, 5), (1, 1), (3, 6), {WALL: 0.1, ICE: 0.2, WIND: 0.15}),
}


def generate(subtask: int, task_id: str, random: Random, rules: Rules) -> CourierTask:
    for _ in range(_MOST_DRAWS):
        scenario = _draw(SUBTASKS[subtask], random)
        if scenario and headroom(world := world_of(scenario, rules)) >= _LEAST_HEADROOM:
            return CourierTask(
                id=task_id,
                subtask=subtask,
                target_actions=";".join(solve(world)),
                oracle_score=round(expect(world, solve(world)).raw, 4),
                **dict(scenario),
            )
    raise InputError(f"under these rules, no answer to subtask {subtask} beats doing nothing")


def _draw(subtask: _Subtask, random: Random) -> Scenario | None:
    """`None` if walls cut a parcel off, or a kind of cell that the subtask is about is missing."""
    rows, cols = random.randint(*subtask.side), random.randint(*subtask.side)
    odds = subtask.density | {FREE: 1 - sum(subtask.density.values())}
    cells = {
        at: random.choices(list(odds), list(odds.values()))[0] for at in product(range(rows), range(cols))
    }
    free = [at for at, kind in cells.items() if kind == FREE]
    parcels, chargers = random.randint(*subtask.parcels), random.randint(*subtask.chargers)
    if len(free) <= 2 * parcels + chargers or not set(odds) <= set(cells.values()):
        return None
    stops = random.sample(free, 1 + 2 * parcels + chargers)
    cells |= {stops.pop(): CHARGER for _ in range(chargers)}
    sketch = Scenario(
        rows=rows,
        cols=cols,
        grid="/".join("".join(cells[row, column] for column in range(cols)) for row in range(rows)),
        start_r=stops[0][0],
        start_c=stops[0][1],
        energy=0,
        energy_cap=0,
        max_steps=1,
        packages=tuple(
            Parcel(id=n, sr=sr, sc=sc, dr=dr, dc=dc, reward=10 * random.randint(6, 15), deadline=0)
            for n, ((sr, sc), (dr, dc)) in enumerate(zip(stops[1::2], stops[2::2], strict=True))
        ),
        p_slide=random.randint(2, 8) / 20 if ICE in odds else 0,
        p_wind=random.randint(2, 8) / 20 if WIND in odds else 0,
        traffic_period=random.randint(3, 5) if LIGHT in odds else 0,
    )
    return _with_budgets(World(sketch, Rules()), subtask, random)


def _with_budgets(world: World, subtask: _Subtask, random: Random) -> Scenario | None:
    """Steps, energy and deadlines that follow from the length of one plain tour."""
    cell, steps, deadlines = world.start[0], 0, []
    for source, destination in zip(world.sources, world.destinations, strict=True):
        steps += int(world.distances(source)[cell] + world.distances(destination)[source]) + 2
        cell = destination
        deadlines.append(steps + random.randint(0, 6))
    if steps >= UNREACHABLE:
        return None
    random.shuffle(deadlines)  # or the listed order would be the one to take
    max_steps = steps + random.randint(*subtask.spare_steps)
    energy = cap = max_steps + random.randint(0, 5)
    if subtask.scarce_energy:
        cap = max(10, 5 * round(steps / 10))
        energy = random.randint(cap // 2, cap - 2)
    packages = [
        each.model_copy(update={"deadline": due}) for each, due in zip(world.parcels, deadlines, strict=True)
    ]
    budgets = {"energy": energy, "energy_cap": cap, "max_steps": max_steps, "packages": tuple(packages)}
    return world.scenario.model_copy(update=budgets)
