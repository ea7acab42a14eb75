"""Playing a fixed answer through all that chance may do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from math import ceil
from random import Random

from dispatchlab.envs.courier.actions import Actions
from dispatchlab.envs.courier.world import State, World

MOST_STATES = 5_000

Distribution = Mapping[State, float]


@dataclass(frozen=True)
class Result:
    """Means over the outcomes."""

    raw: float
    invalid_odds: tuple[float, ...]
    """For each action that was played. Those after these come too late in every outcome."""
    ends: Distribution

    @property
    def invalid_actions(self) -> float:
        return sum(self.invalid_odds)

    @property
    def actions_played(self) -> int:
        return len(self.invalid_odds)


def simulate(world: World, actions: Actions) -> Result:
    """The mean that the rules ask for."""
    if world.rules.seeds is None or not world.has_chance:
        return expect(world, actions)
    runs = [run_once(world, actions, Random(seed)) for seed in range(world.rules.seeds)]
    ends = Counter(state for run in runs for state in run.ends)
    invalid_by_step = zip_longest(*(run.invalid_odds for run in runs), fillvalue=0.0)
    return Result(
        sum(run.raw for run in runs) / len(runs),
        tuple(sum(step) / len(runs) for step in invalid_by_step),
        {state: count / len(runs) for state, count in ends.items()},
    )


def expect(world: World, actions: Actions) -> Result:
    """Exact, by carrying the distribution over states, unless that grows past `MOST_STATES`."""
    return _carry(world, actions, _thin_out)


def run_once(world: World, actions: Actions, random: Random) -> Result:
    return _carry(world, actions, lambda odds: {random.choices(list(odds), list(odds.values()))[0]: 1.0})


def _carry(world: World, actions: Actions, narrow: Callable[[Distribution], Distribution]) -> Result:
    raw = 0.0
    invalid_odds = []
    ends: defaultdict[State, float] = defaultdict(float)
    present: Distribution = {world.start: 1.0}
    for t, action in enumerate((*actions, None)):
        following: defaultdict[State, float] = defaultdict(float)
        invalid_now = 0.0
        for state, odds in present.items():
            if action is None or world.is_over(state, t):
                raw += odds * world.rest(state, t)
                ends[state] += odds
                continue
            gain, invalid, outcomes = world.step(state, action, t)
            raw += odds * gain
            invalid_now += odds * invalid
            for after, share in outcomes:
                following[after] += odds * share
        if not following:
            break
        invalid_odds.append(invalid_now)
        present = narrow(following)
    return Result(raw, tuple(invalid_odds), ends)


def _thin_out(odds: Distribution) -> Distribution:
    """Systematic resampling, which bounds the work that a long, wandering answer can cause."""
    if len(odds) <= MOST_STATES:
        return odds
    grain = sum(odds.values()) / MOST_STATES
    marks = [0, *(ceil(total / grain - 0.5) for total in accumulate(odds.values()))]
    return {
        state: (marks[n + 1] - marks[n]) * grain for n, state in enumerate(odds) if marks[n + 1] > marks[n]
    }


def intended_states(world: World, actions: Actions) -> Iterator[State]:
    """The state after each action, if chance never strikes."""
    calm, state = world.without_chance(), world.start
    for t, action in enumerate(actions):
        ((state, _),) = calm.step(state, action, t).outcomes
        yield state
