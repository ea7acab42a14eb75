"""One picture for each rule of the larger crises: floods by turn, journeys by leg, and regions by look."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dispatchlab.envs.clock import HOUR, format_time
from dispatchlab.envs.shipment.drawing.style import CONGESTION_COLOURS, add_legend
from dispatchlab.envs.shipment.rules.network import Load, Network
from dispatchlab.envs.shipment.rules.simulation import Simulation
from dispatchlab.envs.shipment.task import Congestion, Mode
from dispatchlab.terminal import caption

_JOURNEY_COLOURS: dict[str, str] = {
    Mode.ROAD: "#9ccc65",
    Mode.RAIL: "#f4c542",
    Mode.SEA: "#7fb8e0",
    "transfer": "#8e6bb0",
    "waiting": "#d9d9d9",
    "held": "#e76f51",
}
_STATE_COLOURS = {"moving": "#2a9d8f", "held": "#e76f51", "escalated": "#444444"}


def draw_floods(figure: Figure, simulation: Simulation) -> None:
    """A row for each route and a column for each turn, with each shipment where it set off."""
    axes, history = figure.subplots(), simulation.history
    roads = sorted(simulation.network.roads.values(), key=lambda road: (road.lane, road.drive))
    lanes = list(dict.fromkeys(road.lane for road in roads))
    rows = {road.id: number + lanes.index(road.lane) for number, road in enumerate(roads)}
    labels: dict[tuple[int, str], list[str]] = {}
    for key, load in simulation.network.loads.items():
        turn = next((each.turn for each in history if not each.held(each.loads[key])), history[-1].turn)
        labels.setdefault((turn, load.route), []).append(_short(key))
    for network in history:
        for key, row in rows.items():
            level = network.roads[key].congestion
            axes.barh(row, 0.96, 0.85, left=network.turn + 0.52, color=CONGESTION_COLOURS[level])
            ink = "white" if level is Congestion.CLOSED else "black"
            riders = caption(" ".join(labels.get((network.turn, key), ())), 12)
            axes.text(
                network.turn + 1, row, riders, ha="center", va="center", size=7, weight="bold", color=ink
            )
    for lane in lanes:
        top = min(rows[road.id] for road in roads if road.lane == lane)
        axes.text(0.52, top - 0.65, caption(lane, 40), weight="bold", size=8)
    axes.set_yticks([*rows.values()], [f"{caption(road.id, 10)} {road.drive / HOUR:g} h" for road in roads])
    _turn_grid(axes, len(history), "Routes by turn, and where each shipment set off")
    axes.set_ylim(max(rows.values()) + 0.6, -1.4)
    add_legend(figure, CONGESTION_COLOURS)
    figure.set_figheight(max(2.6, 1.3 + 0.2 * (len(roads) + len(lanes))))


def draw_journeys(figure: Figure, simulation: Simulation) -> None:
    """A bar for each shipment from the start to its arrival, cut into legs, transfers and waits."""
    axes, network = figure.subplots(), simulation.network

    def bar(row: int, begins: int, ends: int, kind: str, label: str = "") -> None:
        left, hours = (begins - network.start) / HOUR, (ends - begins) / HOUR
        axes.barh(row, hours, 0.45, left=left, color=_JOURNEY_COLOURS[kind], edgecolor="white", lw=0.5)
        axes.text(left + hours / 2, row, caption(label, 6), ha="center", va="center", size=6)

    for row, load in enumerate(network.loads.values()):
        road = network.roads[load.route]
        bar(row, network.start, network.ready(load), "held")
        for stage in road.journey(network.ready(load)):
            bar(row, stage.reached, stage.transferred, "transfer")
            bar(row, stage.transferred, stage.departs, "waiting")
            bar(row, stage.departs, stage.arrives, stage.leg.mode, stage.leg.id)
        places = [road.legs[0].lane, *(leg.lane.partition("-")[2] for leg in road.legs[1:])]
        axes.text(0, row - 0.3, caption("-".join(places), 60), size=7)
        axes.vlines((load.deadline - network.start) / HOUR, row - 0.35, row + 0.35, color="black")
    axes.set_yticks(range(len(network.loads)), [caption(key, 12) for key in network.loads])
    axes.set(ylim=(len(network.loads) - 0.5, -0.7), title="Journeys, with each deadline in black")
    axes.set_xlabel(f"hours from {format_time(network.start)}")
    add_legend(figure, _JOURNEY_COLOURS)
    figure.set_figheight(max(2.6, 1.3 + 0.42 * len(network.loads)))


def draw_regions(figure: Figure, simulation: Simulation, looks: Mapping[int, str | None]) -> None:
    """A row for each region and a column for each turn, with a dot for each shipment as the turn ended."""
    axes, regions = figure.subplots(), simulation.task.regions
    for network in simulation.history:
        for row, region in enumerate(regions):
            read = looks.get(network.turn) == region
            face, edge = ("white", "black") if read else ("#e6e6e6", "none")
            axes.barh(row, 0.92, 0.85, left=network.turn + 0.54, color=face, edgecolor=edge)
            states = [_state(network, load) for load in network.within(region).loads.values()]
            across, down = min(3, len(states)), (len(states) + 2) // 3
            axes.scatter(
                [network.turn + 1 + 0.25 * (n % 3 - (across - 1) / 2) for n in range(len(states))],
                [row + 0.7 / max(2, down) * (n // 3 - (down - 1) / 2) for n in range(len(states))],
                color=[_STATE_COLOURS[state] for state in states],
                s=min(24, 150 / len(simulation.history)),
                zorder=3,
            )
    axes.set_yticks(range(len(regions)), [caption(region, 16) for region in regions])
    _turn_grid(axes, len(simulation.history), "Shipments by turn; the region read is framed")
    axes.set_ylim(len(regions) - 0.5, -0.5)
    add_legend(figure, _STATE_COLOURS)
    figure.set_figheight(max(2.6, 1.2 + 0.45 * len(regions)))


def _turn_grid(axes: Axes, turns: int, title: str) -> None:
    axes.set(xticks=range(1, turns + 1), xlim=(0.5, turns + 0.5), xlabel="turn", title=title)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=8)


def _short(shipment_id: str) -> str:
    return shipment_id.removeprefix("SHIP-")


def _state(network: Network, load: Load) -> str:
    if load.escalated:
        return "escalated"
    return "held" if network.held(load) else "moving"
