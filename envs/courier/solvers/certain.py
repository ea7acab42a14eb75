"""The best answer on a map with no chance: a search between sources, destinations and chargers."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from time import monotonic
from typing import NamedTuple

from dispatchlab.envs.courier.actions import CHARGE, DROP, PICK, Actions
from dispatchlab.envs.courier.solvers.legs import STALL, Leg, legs_from
from dispatchlab.envs.courier.world import EMPTY_HANDS, ENERGY_A_CHARGE, State, World

_SCOUT_WIDTH = 12
_MOST_WORK = 1_000_000
"""In labels; some five seconds. A search that is still going then narrows, and at twice this it stops."""
_WORK_A_LEG = 4
_LAST_WIDTH = 2
_EXACT_PARCELS = 5
_WIDTH_BEYOND_EXACT = 300
_TIE = 1e-9


class _Label(NamedTuple):
    """An answer so far, which ends on a `PICK`, `DROP` or `CHARGE`."""

    ceiling: float
    score: float
    state: State
    actions: Actions


def search(world: World, thorough: bool, deadline: float) -> Actions:
    """A narrow scout finds a good answer, whose score then prunes the full search."""
    searcher = _Searcher(world, deadline)
    searcher.sweep(_SCOUT_WIDTH)
    if thorough:
        searcher.sweep(None if len(world.parcels) <= _EXACT_PARCELS else _WIDTH_BEYOND_EXACT)
    return searcher.best


class _Searcher:
    def __init__(self, world: World, deadline: float) -> None:
        self._world, self._deadline = world, deadline
        self._legs = cache(self._find_legs)
        self._to_come = cache(self._most_to_come)
        self._stall = cache(self._cheapest_stall)
        self._work = 0
        self.best: Actions = ()
        self._best_score = float("-inf")
        self._offer((), 0.0, world.start)

    def sweep(self, width: int | None) -> None:
        """Go through the labels in order of time, keeping `width` of each step's."""
        world = self._world
        by_time: defaultdict[int, list[_Label]] = defaultdict(list)
        by_time[0].append(_Label(float("inf"), 0.0, world.start, ()))
        kept: defaultdict[tuple[int, ...], list[tuple[int, int, float]]] = defaultdict(list)
        for t in range(world.scenario.max_steps):
            room = _LAST_WIDTH if self._work > _MOST_WORK else width or _MOST_WORK
            for label in sorted(by_time.pop(t, ()), key=lambda each: (-each.ceiling, -each.state[1])):
                if self._work > 2 * _MOST_WORK or monotonic() > self._deadline:
                    return
                if label.ceiling <= self._best_score + _TIE or not room:
                    break
                cell, energy, held, waiting = label.state
                rivals = kept[cell, held, waiting, t % world.period]
                # Spare time and energy aren't always better: the padding with WAIT pays for what is left.
                if not any(e >= energy and s - max(t - u, e - energy) >= label.score for u, e, s in rivals):
                    rivals.append((t, energy, label.score))
                    room -= 1
                    for child in self._children(label, t):
                        by_time[len(child.actions)].append(child)

    def _children(self, label: _Label, t: int) -> Iterator[_Label]:
        world, rules = self._world, self._world.rules
        cell, energy, held, waiting = label.state
        scarce = energy < world.scenario.max_steps - t
        if held == EMPTY_HANDS:
            goals = [(source, PICK) for parcel, source in enumerate(world.sources) if waiting >> parcel & 1]
        else:
            goals = [(world.destinations[held], DROP)]
        if scarce or world.period > 1 or rules.charge_cost < max(1, rules.energy_bonus * ENERGY_A_CHARGE):
            goals += [(charger, CHARGE) for charger in world.chargers]
        may_stall = (scarce or rules.invalid_cost < 1) and self._work <= _MOST_WORK
        legs = self._legs(cell, t % world.period, may_stall)
        for goal, action in goals:
            for leg in legs.get(goal, ()):
                arrival, now = (goal, energy - leg.energy, held, waiting), t + leg.steps
                if arrival[1] <= 0 or now >= world.scenario.max_steps:
                    continue
                self._work += 1
                gain, _, ((state, _),) = world.step(arrival, action, now)
                cost, way = self._travel(label.state, leg, t)
                score, actions = label.score - cost + gain, (*label.actions, *way, action)
                self._offer(actions, score, state)
                ceiling = score + self._to_come(goal, state[2], state[3], now + 1)
                if ceiling > self._best_score and not world.is_over(state, now + 1):
                    yield _Label(ceiling, score, state, actions)

    def _find_legs(self, cell: int, phase: int, may_stall: bool) -> dict[int, list[Leg]]:
        legs = legs_from(self._world, cell, phase, may_stall)
        self._work += _WORK_A_LEG * sum(map(len, legs.values()))
        return legs

    def _travel(self, state: State, leg: Leg, t: int) -> tuple[float, Actions]:
        """The leg's cost, and its actions with each stall spelt out."""
        if not leg.stalls:
            return leg.steps, leg.actions
        self._work += leg.steps // 2
        cost, way = 0.0, []
        for now, action in enumerate(leg.actions, start=t):
            way.append(self._stall(state)[1] if action == STALL else action)
            gain, _, ((state, _),) = self._world.step(state, way[-1], now)
            cost -= gain
        return cost, tuple(way)

    def _cheapest_stall(self, state: State) -> tuple[float, str]:
        """The gain and name of the cheapest action that is invalid here."""
        steps = {action: self._world.step(state, action, 0) for action in (PICK, DROP, CHARGE)}
        return max((step.gain, action) for action, step in steps.items() if step.invalid)

    def _offer(self, actions: Actions, score: float, state: State) -> None:
        """Keep the answer that ends here, if it is the best so far."""
        world, t = self._world, len(actions)
        endings: list[tuple[float, Actions]] = [(world.rest(state, t), ())]
        if world.rules.invalid_cost < 1 and not world.is_over(state, t):  # then stalling beats the padding
            (gain, action), left = self._stall(state), world.scenario.max_steps - t
            endings.append((gain * left + world.rest(state, t + left), (action,) * left))
        for rest, ending in endings:
            if score + rest > self._best_score + _TIE:
                self.best, self._best_score = (*actions, *ending), score + rest

    def _most_to_come(self, cell: int, held: int, waiting: int, t: int) -> float:
        """No answer gains more: each parcel goes as if it were next, from the nearest place it could."""
        world, loss = self._world, -self._world.rules.undelivered_cost
        total, places = world.rules.energy_bonus * world.scenario.energy_cap, [cell]
        if held != EMPTY_HANDS:
            places = [world.destinations[held]]
            moves = world.distances(places[0])[cell]
            total += max(loss, world.payout(held, t + moves) - moves)
            t += int(moves) + 1
        parcels = [parcel for parcel in range(len(world.parcels)) if waiting >> parcel & 1]
        for parcel in parcels:
            to_source = world.distances(world.sources[parcel])
            carry = to_source[world.destinations[parcel]]
            others = (world.destinations[other] for other in parcels if other != parcel)
            fetch = min(to_source[place] for place in (*places, *others))
            total += max(loss, world.payout(parcel, t + to_source[places[0]] + 1 + carry) - fetch - carry)
        return total
