"""A plan's map, with its vans' loads or their timeline."""

from contextlib import suppress
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MultipleLocator
from numpy.typing import NDArray

from dispatchlab.envs.pack_route.itinerary import Itinerary
from dispatchlab.envs.pack_route.rules import Trip
from dispatchlab.envs.pack_route.schedule import clock
from dispatchlab.envs.pack_route.task import MAX_VANS, PackRouteTask
from dispatchlab.terminal import caption

Places = NDArray[np.float64]
_MOST_NAMED_STOPS = 40
_MOST_NAMED_STOPS_ON_A_PAGE = 120
_FARTHEST_DEPOT = 1.6
"""In radii of the stops' cluster. To scale, a depot's distance would shrink the stops to a dot."""
_TICKS_S = (300, 900, 1800, 3600, 7200, 21_600, 86_400)


def draw_plan(figure: Figure, itinerary: Itinerary) -> None:
    """A day that someone may drive gets a page. A plain one from a data set gets a small picture."""
    task, trips = itinerary.task, [trip for trip in itinerary.trips[:MAX_VANS] if trip.drops]
    vans = list(dict.fromkeys(trip.name for trip in trips))
    if task.instance.plain and not task.benchmark and "depot" not in (task.meta or {}):
        routes, loads = figure.subplots(1, 2, width_ratios=(3.2, 1))
        _draw_map(routes, itinerary, trips, vans, on_a_page=False)
        _draw_loads(loads, task, trips)
    else:
        height = min(6, 0.9 + 0.4 * len(vans))
        figure.set_size_inches(9, 7 + height)
        routes, timeline = figure.subplots(2, 1, height_ratios=(7, height))
        _draw_map(routes, itinerary, trips, vans, on_a_page=True)
        _draw_timeline(timeline, task, trips, vans)
    routes.set_title(caption(itinerary.errors[0], 44) if itinerary.errors else itinerary.headline)


def _draw_loads(axes: Axes, task: PackRouteTask, trips: list[Trip]) -> None:
    litres = [trip.load.dl / 10 for trip in trips]
    axes.bar(range(1, len(trips) + 1), litres, color=[f"C{van}" for van in range(len(trips))])
    axes.axhline(task.instance.capacity_dl / 10, color="black", ls="--", lw=1)
    axes.set(
        title="Litres", xlabel="van", xlim=(0.4, max(len(trips), task.instance.vans) + 0.6), ylim=(0, None)
    )
    axes.locator_params(axis="x", integer=True)


def _draw_map(axes: Axes, itinerary: Itinerary, trips: list[Trip], vans: list[str], on_a_page: bool) -> None:
    stops, places_N2 = itinerary.task.instance.stops, places(itinerary.task)
    centre = places_N2[1:].mean(axis=0)
    radius, distance = np.hypot(*(places_N2[1:] - centre).T).max(), np.hypot(*(places_N2[0] - centre))
    if far := distance > _FARTHEST_DEPOT * radius > 0:
        places_N2[0] = centre + (places_N2[0] - centre) * _FARTHEST_DEPOT * radius / distance
    nodes = {stop: node for node, stop in enumerate(stops, start=1)}
    for trip in trips:
        for leg in pairwise([0, *(nodes[stop] for stop in trip.drops), 0]):
            arrow = {
                "arrowstyle": "-|>",
                "color": f"C{vans.index(trip.name)}",
                "alpha": 0.45 if 0 in leg else 1,
            }
            axes.annotate("", tuple(places_N2[leg[1]]), tuple(places_N2[leg[0]]), arrowprops=arrow)
    axes.scatter(places_N2[1:, 0], places_N2[1:, 1], s=14, color="#333333", zorder=4)
    axes.scatter(places_N2[0, 0], places_N2[0, 1], s=50, color="black", marker="s", zorder=4)
    if itinerary.unserved:
        left_U2 = places_N2[[nodes[stop] for stop in itinerary.unserved]]
        axes.scatter(
            left_U2[:, 0], left_U2[:, 1], s=70, color="red", marker="x", zorder=5, label="not served"
        )
        axes.legend(loc="lower right")
    named = len(stops) <= (_MOST_NAMED_STOPS_ON_A_PAGE if on_a_page else _MOST_NAMED_STOPS)
    names = ["depot (farther)" if far else "depot", *(stops if named else ())]
    labels: dict[tuple[float, float], list[str]] = {}
    for name, (x, y) in zip(names, places_N2, strict=False):
        labels.setdefault((x, y), []).append(caption(name, 16))
    for place, here in labels.items():  # several stops may have one address
        label = ", ".join(here) if len(here) <= 3 else f"{here[0]} and {len(here) - 1} more"
        axes.annotate(label, place, (0, 5), textcoords="offset points", size=7, ha="center")
    axes.margins(0.04 if on_a_page else 0.12)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()


def _draw_timeline(axes: Axes, task: PackRouteTask, trips: list[Trip], vans: list[str]) -> None:
    """A row for each van, in its colour on the map."""
    for trip in trips:
        row, schedule = vans.index(trip.name), trip.schedule
        if shift := trip.vehicle.shift_s:
            axes.broken_barh([(shift[0], shift[1] - shift[0])], (row - 0.4, 0.8), color="#eeeeee", zorder=0)
        departures = [schedule.leaves_s, *(call.departure_s for call in schedule.calls)]
        arrivals = [*(call.arrival_s for call in schedule.calls), schedule.back_s]
        drives = [(begins, ends - begins) for begins, ends in zip(departures, arrivals, strict=True)]
        axes.broken_barh(drives, (row - 0.1, 0.2), color=f"C{row}", alpha=0.5, lw=0)
        services = [(call.start_s, call.departure_s - call.start_s) for call in schedule.calls]
        edges = ["red" if call.late_s else "#333333" for call in schedule.calls]
        axes.broken_barh(services, (row - 0.28, 0.56), facecolor=f"C{row}", edgecolor=edges, lw=0.5)
    axes.set_yticks(range(len(vans)), [caption(van, 16) for van in vans], size=8 if len(vans) < 30 else 3)
    axes.invert_yaxis()
    if task.benchmark:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: task.in_own_unit(round(time))))
    else:
        span = float(np.ptp(axes.get_xlim()))
        axes.xaxis.set_major_locator(MultipleLocator(next((s for s in _TICKS_S if span < 12 * s), span / 10)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: clock(max(0, round(time)))))
    keys = [Patch(color="#eeeeee", label="shift"), Patch(color="grey", alpha=0.5, label="driving")]
    keys.append(Patch(facecolor="grey", edgecolor="#333333", label="at a stop"))
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)


def places(task: PackRouteTask) -> Places:
    """The depot and the stops: by `lat` and `lng`, by `x` and `y`, or by scaling the travel times."""
    times_NN, meta = np.array(task.instance.travel_s, dtype=float), task.meta or {}
    with suppress(KeyError, TypeError, ValueError):
        lat_N, lng_N = np.array([meta["lat"], meta["lng"]], dtype=float)
        if np.shape(lat_N) == (len(times_NN),) and np.isfinite(lat_N + lng_N).all():
            return np.column_stack([lng_N * np.cos(np.radians(lat_N.mean())), lat_N])
    with suppress(KeyError, TypeError, ValueError):
        places_N2 = np.array([meta["x"], meta["y"]], dtype=float).T
        if places_N2.shape == (len(times_NN), 2) and np.isfinite(places_N2).all():
            return places_N2
    # The stops alone set the layout, since the noise in the long depot legs would swamp their spacing.
    squares_NN = ((times_NN + times_NN.T) / 2) ** 2
    stops_SS, centring_SS = squares_NN[1:, 1:], np.eye(len(times_NN) - 1) - 1 / (len(times_NN) - 1)
    values, vectors = np.linalg.eigh(-centring_SS @ stops_SS @ centring_SS / 2)
    places_S2 = np.pad(vectors * np.sqrt(values.clip(min=0)), ((0, 0), (1, 0)))[:, :-3:-1]
    nearest = places_S2[squares_NN[0, 1:].argmin()]
    heading = nearest / np.hypot(*nearest) if nearest.any() else np.array([1.0, 0.0])
    return np.vstack([nearest + heading * np.sqrt(squares_NN[0, 1:].min()), places_S2])
