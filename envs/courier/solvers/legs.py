"""The ways worth taking from one cell to the others, on a map with no chance."""

from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

from dispatchlab.envs.courier.actions import HEADINGS, WAIT, Actions
from dispatchlab.envs.courier.task import LIGHT
from dispatchlab.envs.courier.world import World

STALL = "STALL"
"""An invalid action in place. It waits out a light at a cost in points, and none in energy."""
_MOST_WAYS_A_CELL = 16
_EVERY_STALL_UP_TO = 3
"""At a longer red light, only a few stalls are tried, or the whole wait."""


class Leg(NamedTuple):
    steps: int
    stalls: int
    actions: Actions

    @property
    def energy(self) -> int:
        return self.steps - self.stalls


def legs_from(world: World, origin: int, t: int, may_stall: bool) -> dict[int, list[Leg]]:
    """For each cell, the legs that no other beats in time, energy and stalls at once."""
    found: defaultdict[int, list[Leg]] = defaultdict(list)
    queue = [(Leg(0, 0, ()), origin)]
    while queue:
        leg, cell = heappop(queue)
        beaten = any(each.stalls <= leg.stalls and each.energy <= leg.energy for each in found[cell])
        if beaten or len(found[cell]) == _MOST_WAYS_A_CELL:
            continue
        found[cell].append(leg)
        for action, heading in HEADINGS.items():
            if (there := world.beside(cell, heading)) is None:
                continue
            delay = world.steps_to_green(t + leg.steps) if world.cells[there] == LIGHT else 0
            if leg.steps + delay >= world.scenario.max_steps:
                continue
            for stalls in {*range(min(delay, _EVERY_STALL_UP_TO)), delay} if may_stall else (0,):
                actions = (*leg.actions, *[STALL] * stalls, *[WAIT] * (delay - stalls), action)
                heappush(queue, (Leg(len(actions), leg.stalls + stalls, actions), there))
    return found
