"""The reference solver."""

from functools import lru_cache
from math import inf
from time import monotonic

from dispatchlab.envs.courier.actions import Actions
from dispatchlab.envs.courier.simulation import expect
from dispatchlab.envs.courier.solvers import certain
from dispatchlab.envs.courier.solvers.greedy import greedy
from dispatchlab.envs.courier.task import ICE, WALL, WIND
from dispatchlab.envs.courier.world import World, world_of


@lru_cache(maxsize=256)
def solve(world: World, seconds: float = inf) -> Actions:
    """Without a limit in seconds it stops on work alone, and so repeats exactly."""
    deadline = monotonic() + seconds
    regular = greedy(world)
    answers = [certain.search(world.without_chance(), not world.has_chance, deadline), regular]
    if world.has_chance:
        from dispatchlab.envs.courier.solvers import uncertain  # SciPy is slow to import

        answers.append(certain.search(_with_hazards_walled_off(world), thorough=False, deadline=deadline))
        answers += uncertain.search(world, answers, deadline)
    # A tie goes to the earlier answer, and a model learns greedy's regular paths most easily.
    results = {answer: expect(world, answer) for answer in ((), regular, *answers)}
    best = max(results, key=lambda answer: round(results[answer].raw, 9))
    return best[: results[best].actions_played]


def _with_hazards_walled_off(world: World) -> World:
    needed, cols = {world.start[0], *world.sources, *world.destinations}, world.scenario.cols
    cells = [WALL if kind in (ICE, WIND) and n not in needed else kind for n, kind in enumerate(world.cells)]
    grid = "/".join("".join(cells[start : start + cols]) for start in range(0, len(cells), cols))
    return world_of(world.scenario.model_copy(update={"grid": grid}), world.rules).without_chance()
