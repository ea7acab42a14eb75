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
        middle = row + (len(roads) - 1) / 2
        axes.text(0, row - 0.75, caption(lane, 40), weight="bold")
        for road in roads:
            axes.plot(
                [0, 0.07, 0.93, 1],
                [middle, row, row, middle],
                color=CONGESTION_COLOURS[road.congestion],
                lw=2.5,
            )
            axes.text(0.08, row - 0.18, f"{caption(road.id, 10)} {road.minutes / HOUR:.1f} h", size=8)
            if riders := _riders(network, road.id):
                axes.text(0.92, row - 0.18, riders, ha="right", size=8, weight="bold")
            row += 1
        axes.scatter([0, 1], [middle, middle], color="black", zorder=3)
        row += _LANE_GAP
    axes.set(ylim=(row - _LANE_GAP - 0.5, -1.3), title="Routes and shipments at the end")
    axes.set_axis_off()
    add_legend(figure, CONGESTION_COLOURS)
    figure.set_figheight(max(2.6, 0.9 + 0.3 * row))


def _riders(network: Network, route: str) -> str:
    labels = []
    for load in (each for each in network.loads.values() if each.route == route):
        moved = f" from {caption(load.booking.route, 10)}" * (load.booking.route != route)
        late = f" +{network.delay(load) / HOUR:.1f} h" * bool(network.delay(load))
        labels.append(caption(load.id, 12) + moved + late)
    return ", ".join(labels[:2]) + f" and {len(labels) - 2} more" * (len(labels) > 2)
