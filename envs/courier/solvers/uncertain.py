"""A beam search over distributions of states, for an answer that can't react to chance.

It finds where it pays to walk round ice, to bump a wall to know where one is, or to repeat a `PICK`.
Shapes: B answers in the beam, N of their children, S states, K levels of caution.
"""

from collections.abc import Sequence
from time import monotonic
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dispatchlab.envs.courier.actions import ACTIONS, Actions
from dispatchlab.envs.courier.simulation import intended_states
from dispatchlab.envs.courier.solvers.outlook import Floats, Outlook
from dispatchlab.envs.courier.world import EMPTY_HANDS, State, World

_CAUTIONS = (2.0, 12.0, 50.0)
"""What not knowing the robot's state is taken to cost. Each level picks its own share of the beam."""
_PICKS_IN_ALL = 12_000
"""For each level, over all steps. So a short task gets a wide beam."""
_MOST_STATES = 400
_FINALISTS = 5


def search(world: World, guides: Sequence[Actions], deadline: float) -> list[Actions]:
    """The best answers found. The guides stay in the beam, and the first sets the order of the parcels."""
    outlook = Outlook(world, _order(world, guides[0]), _CAUTIONS)
    width = max(50, _PICKS_IN_ALL // world.scenario.max_steps)
    answers: list[Actions] = [()]
    states, odds_BS, gained_B = [world.start], csr_array([[1.0]]), np.zeros(1)
    finished: list[tuple[float, Actions]] = []
    for t in range(world.scenario.max_steps):
        states, odds_NS, gained_N = _children(world, states, odds_BS, gained_B, t)
        rest_S = np.array([world.rest(state, t + 1) for state in states])
        final_N = gained_N + odds_NS @ rest_S
        finished.append((final_N.max(), _child(answers, int(final_N.argmax()))))
        if not states or monotonic() > deadline:
            break
        doubt_N = odds_NS.sum(axis=1) - odds_NS.max(axis=1).toarray().ravel()
        hope_NK = (
            gained_N[:, None] + odds_NS @ outlook(np.array(states), t + 1) - np.outer(doubt_N, _CAUTIONS)
        )
        distinct = _best_of_each_distribution(odds_NS, gained_N)
        chosen = {*distinct[np.argsort(-hope_NK[distinct], axis=0, kind="stable")[:width]].flat}
        for guide in guides:
            if t < len(guide):
                chosen.add(answers.index(guide[:t]) * len(ACTIONS) + ACTIONS.index(guide[t]))
        rows = sorted(chosen)
        answers, odds_BS = [_child(answers, row) for row in rows], odds_NS[rows]
        # The least likely states are taken to wait from here on. The finalists are scored exactly later.
        likeliest_S = odds_BS.max(axis=0).toarray().ravel()
        columns = np.argsort(-likeliest_S, kind="stable")[: min(_MOST_STATES, np.count_nonzero(likeliest_S))]
        rest_S[columns] = 0
        gained_B = gained_N[rows] + odds_BS @ rest_S
        states, odds_BS = [states[column] for column in columns], odds_BS[:, columns]
    return [answer for _, answer in sorted(finished, key=lambda each: -round(each[0], 9))[:_FINALISTS]]


def _order(world: World, guide: Actions) -> list[int]:
    carried = (held for _, _, held, _ in intended_states(world, guide) if held != EMPTY_HANDS)
    return list(dict.fromkeys([*carried, *range(len(world.parcels))]))


def _child(answers: Sequence[Actions], row: int) -> Actions:
    return (*answers[row // len(ACTIONS)], ACTIONS[row % len(ACTIONS)])


def _children(
    world: World, states: Sequence[State], odds_BS: Any, gained_B: Floats, t: int
) -> tuple[list[State], Any, Floats]:
    """Each answer with each action after it. An outcome that ends the episode is paid out and dropped."""
    following: dict[State, int] = {}
    gains, moves = [], []
    for origin, state in enumerate(states):
        for number, action in enumerate(ACTIONS):
            gain, _, outcomes = world.step(state, action, t)
            for after, odds in outcomes:
                if world.is_over(after, t + 1):
                    gain += odds * world.rest(after, t + 1)
                else:
                    moves.append((origin, number, following.setdefault(after, len(following)), odds))
            gains.append(gain)
    gained_N = (gained_B[:, None] + odds_BS @ np.reshape(gains, (-1, len(ACTIONS)))).ravel()
    if not following:
        return [], csr_array((len(gained_N), 0)), gained_N
    origins, numbers, targets, shares = map(np.array, zip(*moves, strict=True))
    transitions = csr_array(
        (shares, (origins, numbers * len(following) + targets)), (len(states), len(ACTIONS) * len(following))
    )
    return list(following), (odds_BS @ transitions).reshape(len(gained_N), -1).tocsr(), gained_N


def _best_of_each_distribution(odds_NS: Any, gained_N: Floats) -> Any:
    fingerprints_N = (odds_NS @ np.random.default_rng(0).random(odds_NS.shape[1])).round(10)
    by_gain = np.argsort(-gained_N, kind="stable")
    return by_gain[np.unique(fingerprints_N[by_gain], return_index=True)[1]]
