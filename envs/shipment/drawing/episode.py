"""A finished simulation as a picture, of the kind that shows its task's rules."""

from matplotlib.figure import Figure

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.shipment.drawing.crises import draw_floods, draw_journeys, draw_regions
from dispatchlab.envs.shipment.drawing.style import CONGESTION_COLOURS, add_legend
from dispatchlab.envs.shipment.rules.network import Network
from dispatchlab.envs.shipment.rules.simulation import Simulation
from dispatchlab.envs.shipment.rules.visibility import Visibility
from dispatchlab.terminal import caption

_LANE_GAP = 1.2
_LINE = 0.55
"""The height of a line of text, in rows."""
_MOST_CHARS_A_LINE = 38
_MOST_RIDERS = 4


def draw_episode(figure: Figure, simulation: Simulation, visibility: Visibility) -> None:
    if simulation.task.has_legs:
        draw_journeys(figure, simulation)
    elif simulation.task.forecast_turns:
        draw_floods(figure, simulation)
    elif simulation.task.regions:
        draw_regions(figure, simulation, visibility.looks)
    else:
        draw_network(figure, simulation.network)


def draw_network(figure: Figure, network: Network) -> None:
    """Each lane is a fan of routes from its origin to its destination, with its shipments on them."""
    axes, row = figure.subplots(), 0.0
    for lane in dict.fromkeys(road.lane for road in network.roads.values()):
        roads = [road for road in network.roads.values() if road.lane == lane]
        axes.text(0, row - 0.85, caption(lane, 40), weight="bold")
        rows = []
        for road in roads:
            name, riders = f"{caption(road.id, 10)} {road.minutes / HOUR:.1f} h", _riders(network, road.id)
            for number, rider in enumerate(riders):
                row += _LINE * bool(number)
                axes.text(0.92, row - 0.18, rider, ha="right", size=8, weight="bold")
            if riders and len(name + riders[-1]) > _MOST_CHARS_A_LINE:
                row += _LINE
            axes.text(0.08, row - 0.18, name, size=8)
            rows.append(row)
            row += 1
        middle = (rows[0] + rows[-1]) / 2
        for road, at in zip(roads, rows, strict=True):
            colour = CONGESTION_COLOURS[road.congestion]
            axes.plot([0, 0.07, 0.93, 1], [middle, at, at, middle], color=colour, lw=2.5)
        axes.scatter([0, 1], [middle, middle], color="black", zorder=3)
        row += _LANE_GAP
    axes.set(ylim=(row - _LANE_GAP - 0.5, -1.4), title="Routes and shipments at the end")
    axes.set_axis_off()
    add_legend(figure, CONGESTION_COLOURS)
    figure.set_figheight(max(2.6, 0.9 + 0.3 * row))


def _riders(network: Network, route: str) -> list[str]:
    """A line for each shipment on the route."""
    labels = []
    for load in (each for each in network.loads.values() if each.route == route):
        moved = f" from {caption(load.booking.route, 10)}" * (load.booking.route != route)
        late = f" +{network.delay(load) / HOUR:.1f} h" * bool(network.delay(load))
        labels.append(caption(load.id, 12) + moved + late)
    if len(labels) > _MOST_RIDERS:
        labels[_MOST_RIDERS - 1 :] = [f"and {len(labels) - _MOST_RIDERS + 1} more"]
    return labels
