"""A scenario as text, and an answer as a model is taught to write it."""

from dispatchlab.envs.courier.actions import HEADINGS, Actions
from dispatchlab.envs.courier.simulation import intended_states
from dispatchlab.envs.courier.task import CHARGER, ICE, LIGHT, WALL, WIND
from dispatchlab.envs.courier.world import ENERGY_A_CHARGE, World

_GOAL = (
    "Deliver the parcels, one at a time, in few steps. Cells are row,column. A move or WAIT takes 1 energy. "
    "Reply with UP DOWN LEFT RIGHT WAIT PICK DROP CHARGE joined by ;"
)
RULES = {
    "traced": f"{_GOAL} and note the cell after each move, as in DOWN 1,0;PICK",
    "contest": f"{_GOAL} and nothing else, as in DOWN;PICK",
}


def describe(world: World) -> str:
    """Lists of cells, which a small model reads better than a grid. The start stands nearest the reply."""
    scenario, first = world.scenario, world.rules.first_step
    legend = {
        WALL: "Walls",
        CHARGER: f"Chargers, +{ENERGY_A_CHARGE} up to {scenario.energy_cap}",
        ICE: f"Ice, slides one further with odds {scenario.p_slide:g}",
        WIND: f"Wind, pushes sideways with odds {scenario.p_wind:g}",
        LIGHT: f"Lights, open when the step mod {world.period} is 0 or 1, from step {first}",
    }
    lines = [f"Map {scenario.rows}x{scenario.cols}, {scenario.max_steps} steps, energy {scenario.energy}"]
    for kind, heading in legend.items():
        cells = [_name(world, cell) for cell, each in enumerate(world.cells) if each == kind]
        if cells and (kind != LIGHT or world.period > 1):
            lines.append(f"{heading}: {' '.join(cells)}")
    for each in world.parcels:
        route = f"{each.sr},{each.sc} to {each.dr},{each.dc}"
        lines.append(f"Parcel {route} pays {each.reward:g} by step {each.deadline}")
    return "\n".join([*lines, f"Start {_name(world, world.start[0])}"])


def trace(world: World, actions: Actions) -> str:
    steps = zip(actions, intended_states(world, actions), strict=True)
    return ";".join(f"{each} {_name(world, state[0])}" if each in HEADINGS else each for each, state in steps)


def _name(world: World, cell: int) -> str:
    return "{},{}".format(*divmod(cell, world.scenario.cols))
