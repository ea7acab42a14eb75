"""The map, and the path that an answer takes if chance never strikes."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dispatchlab.envs.courier.actions import Reading
from dispatchlab.envs.courier.simulation import expect, intended_states
from dispatchlab.envs.courier.task import CHARGER, FREE, ICE, LIGHT, WALL, WIND
from dispatchlab.envs.courier.world import World

_CELLS = {
    FREE: ("", "#f4f4f4"),
    WALL: ("wall", "#555555"),
    CHARGER: ("charger", "#a5d6a7"),
    ICE: ("ice", "#b3e5fc"),
    WIND: ("wind", "#d1c4e9"),
    LIGHT: ("light", "#ffe082"),
}


def draw_path(figure: Figure, world: World, reading: Reading) -> None:
    axes, cols = figure.subplots(), world.scenario.cols
    axes.imshow(
        np.reshape([to_rgb(_CELLS[kind][1]) for kind in world.cells], (-1, cols, 3)), interpolation="none"
    )
    played = reading.actions[: expect(world.without_chance(), reading.actions).actions_played]
    cells = [world.start[0], *(state[0] for state in intended_states(world, played))]
    drift = np.linspace(-0.15, 0.15, len(cells))  # so that a way back doesn't hide the way there
    rows, columns = np.array(np.divmod(cells, cols)) + drift
    axes.plot(columns, rows, color="C3", lw=1.5)
    axes.plot(columns[0], rows[0], "o", color="C3", label="start")
    axes.plot(columns[-1], rows[-1], "X", color="C3", label="end")
    for letter, spots, side in (("P", world.sources, "bottom"), ("D", world.destinations, "top")):
        for parcel, cell in zip(world.parcels, spots, strict=True):
            axes.text(
                cell % cols, cell // cols, f"{letter}{parcel.id}", ha="center", va=side, weight="bold", size=8
            )
    keys = [
        Patch(color=colour, label=name)
        for kind, (name, colour) in _CELLS.items()
        if name and kind in world.cells
    ]
    figure.legend(handles=[*axes.get_lines()[1:], *keys], loc="outside right center")
    axes.locator_params(integer=True)
    axes.set_title("Malformed answer" if reading.flaw else f"{len(played)} actions; P picks up, D drops")
