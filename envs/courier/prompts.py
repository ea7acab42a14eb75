"""A scenario as text, and an answer as a model is taught to write it."""

from collections.abc import Iterator
from itertools import pairwise

from dispatchlab.envs.courier.actions import DOWN, DROP, HEADINGS, LEFT, PICK, RIGHT, UP, Actions
from dispatchlab.envs.courier.simulation import intended_states
from dispatchlab.envs.courier.task import CHARGER, ICE, LIGHT, WALL, WIND
from dispatchlab.envs.courier.world import ENERGY_A_CHARGE, World

_GOAL = (
    "Deliver the parcels, one at a time, in few steps. Cells are row,column. A move or WAIT takes 1 energy. "
    "Reply with UP DOWN LEFT RIGHT WAIT PICK DROP CHARGE joined by ;"
)
RULES = {
    "traced": f"{_GOAL} and notes, as in r0-2 DOWN 1,0 wall c0-1 RIGHT 0,1",
    "contest": f"{_GOAL} and nothing else, as in DOWN;PICK",
}


def describe(world: World) -> str:
    """Lists of cells, which a small model reads better than a grid. The start stands nearest the reply."""
    scenario, first = world.scenario, world.rules.first_step
    legend = {
        CHARGER: f"Chargers, +{ENERGY_A_CHARGE} up to {scenario.energy_cap}",
        ICE: f"Ice, slides one further with odds {scenario.p_slide:g}",
        WIND: f"Wind, pushes sideways with odds {scenario.p_wind:g}",
        LIGHT: f"Lights, open when the step mod {world.period} is 0 or 1, from step {first}",
    }
    lines = [f"Map {scenario.rows}x{scenario.cols}, {scenario.max_steps} steps, energy {scenario.energy}"]
    # With the word after the cell, a model that has written a wall's cell need only copy what follows.
    if walls := [f"{_name(world, cell)} wall" for cell, each in enumerate(world.cells) if each == WALL]:
        lines.append(f"Avoid {' '.join(walls)}")
    for kind, heading in legend.items():
        cells = [_name(world, cell) for cell, each in enumerate(world.cells) if each == kind]
        if cells and (kind != LIGHT or world.period > 1):
            lines.append(f"{heading}: {' '.join(cells)}")
    for each in world.parcels:
        route = f"{each.sr},{each.sc} to {each.dr},{each.dc}"
        lines.append(f"Parcel {route} pays {each.reward:g} by step {each.deadline}")
    return "\n".join([*lines, f"Start {_name(world, world.start[0])}"])


def trace(world: World, actions: Actions) -> str:
    """Each action with the notes that lead to it, and each move with the cell after it."""
    cells = [world.start[0], *(state[0] for state in intended_states(world, actions))]
    steps, goal = [], cells[-1]
    for action, (here, there) in reversed(list(zip(actions, pairwise(cells), strict=True))):
        goal = here if action in (PICK, DROP) else goal
        landing = [_name(world, there)] if action in HEADINGS else []
        steps.append(" ".join([*_bearings(world, here, goal, action), action, *landing]))
    return ";".join(reversed(steps))


def _bearings(world: World, cell: int, goal: int, action: str) -> Iterator[str]:
    """The robot's row beside the goal's, then its column, and any wall that bars the way they point."""
    (row, column), (goal_row, goal_column) = (divmod(each, world.scenario.cols) for each in (cell, goal))
    for axis, now, due, ways in (("r", row, goal_row, (UP, DOWN)), ("c", column, goal_column, (LEFT, RIGHT))):
        yield f"{axis}{now}-{due}"
        if now != due:
            if (way := ways[due > now]) == action:
                return
            down, right = HEADINGS[way]
            if world.cells[ahead := cell + down * world.scenario.cols + right] == WALL:
                yield f"{way} {_name(world, ahead)} wall"


def _name(world: World, cell: int) -> str:
    return "{},{}".format(*divmod(cell, world.scenario.cols))
