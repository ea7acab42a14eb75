"""An answer's score, and the denser facts that the rewards read."""

from dataclasses import replace
from functools import lru_cache

from dispatchlab.envs.courier.actions import Reading
from dispatchlab.envs.courier.simulation import Result, simulate
from dispatchlab.envs.courier.solvers import solve
from dispatchlab.envs.courier.world import EMPTY_HANDS, State, World
from dispatchlab.envs.transcript import Facts, Fault, Outcome

_TIE = 1e-9
_MOST_FAULTS_A_PARCEL = 4
"""A malformed answer is charged this many, so that garbage is no way round the penalty."""
_NEARING_CREDIT, _PICK_CREDIT = 0.3, 0.4


@lru_cache(maxsize=256)
def _best(world: World) -> Result:
    return simulate(world, solve(world))


def headroom(world: World) -> float:
    """How far the reference's raw score lies above idle's."""
    return _best(world).raw - world.rest(world.start, 0)


def facts_of(world: World, subtask: int, reading: Reading | None, result: Result) -> Facts:
    """`reading` is `None` if no reply came. `result` is what came of its actions."""
    actions, flaw = (reading.actions, reading.flaw) if reading else ((), None)
    best, parcels = _best(world), len(world.parcels)
    gain = result.raw - world.rest(world.start, 0)
    score = 0.0 if flaw else _share(gain, headroom(world))
    # Where chance makes the reference bump a wall on purpose, others may too.
    blunders = min(round(result.invalid_actions - best.invalid_actions), _MOST_FAULTS_A_PARCEL * parcels)
    form = reading and reading.form
    if form and result.actions_played < len(actions):
        form = replace(form, concise=False)
    return Facts(
        Outcome(score, flaw, {"raw_score": None if flaw else result.raw, "subtask": subtask}),
        forms=(form,) if form else (),
        faults=(Fault.INVALID_ACTION,) * (_MOST_FAULTS_A_PARCEL * parcels if flaw else blunders),
        progress=0.0 if flaw else _share(_mean_work(world, result), _mean_work(world, best)),
        items=parcels,
    )


def _share(got: float, best: float) -> float:
    if got >= best - _TIE:
        return 1.0
    return max(0.0, got / best) if best > _TIE else 0.0


def _mean_work(world: World, result: Result) -> float:
    return sum(odds * _work(world, state) for state, odds in result.ends.items())


def _work(world: World, state: State) -> float:
    """1 for each delivery, and a part of that for how far the next one has come."""
    cell, _, held, waiting = state
    left = [source for parcel, source in enumerate(world.sources) if waiting >> parcel & 1]
    delivered = len(world.parcels) - len(left)
    if held != EMPTY_HANDS:
        return (
            delivered
            - 1
            + _PICK_CREDIT
            + _nearing(world, world.sources[held], cell, world.destinations[held])
        )
    return delivered + max((_nearing(world, world.start[0], cell, source) for source in left), default=0.0)


def _nearing(world: World, origin: int, cell: int, goal: int) -> float:
    distances = world.distances(goal)
    return _NEARING_CREDIT * max(0.0, distances[origin] - distances[cell]) / max(1.0, distances[origin])
