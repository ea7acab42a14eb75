"""A plan's routes, and its vans' loads."""

from contextlib import suppress
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.task import MAX_VANS, PackRouteTask, Plan
from dispatchlab.terminal import caption

Places = NDArray[np.float64]
_MOST_NAMED_STOPS = 40
_FARTHEST_DEPOT = 1.6
"""In radii of the stops' cluster. To scale, a depot's distance would shrink the stops to a dot."""


def draw_plan(figure: Figure, task: PackRouteTask, plan: Plan) -> None:
    instance, plan = task.instance, plan[:MAX_VANS]
    found = inspect(instance, plan)
    routes, loads = figure.subplots(1, 2, width_ratios=(3.2, 1))
    _draw_routes(routes, task, plan)
    routes.set_title(
        f"{found.cost_s} s" if found.valid else caption(found.errors[0] if plan else "no plan", 44)
    )
    litres = [load / 10 for load in found.loads_dl]
    loads.bar(range(1, len(plan) + 1), litres, color=[f"C{van}" for van in range(len(plan))])
    loads.axhline(instance.capacity_dl / 10, color="black", ls="--", lw=1)
    loads.set(title="Litres", xlabel="van", xlim=(0.4, max(len(plan), instance.vans) + 0.6), ylim=(0, None))
    loads.locator_params(axis="x", integer=True)


def _draw_routes(axes: Axes, task: PackRouteTask, plan: Plan) -> None:
    stops, places_N2 = task.instance.stops, places(task)
    centre = places_N2[1:].mean(axis=0)
    radius, distance = np.hypot(*(places_N2[1:] - centre).T).max(), np.hypot(*(places_N2[0] - centre))
    if far := distance > _FARTHEST_DEPOT * radius > 0:
        places_N2[0] = centre + (places_N2[0] - centre) * _FARTHEST_DEPOT * radius / distance
    nodes = {stop: node for node, stop in enumerate(stops, start=1)}
    for number, van in enumerate(plan):
        tour = [0, *(nodes[stop] for stop in dict.fromkeys(van.route) if stop in nodes), 0]
        for leg in pairwise(tour):
            arrow = {"arrowstyle": "-|>", "color": f"C{number}", "alpha": 0.45 if 0 in leg else 1}
            axes.annotate("", tuple(places_N2[leg[1]]), tuple(places_N2[leg[0]]), arrowprops=arrow)
    axes.scatter(places_N2[1:, 0], places_N2[1:, 1], s=14, color="#333333", zorder=4)
    axes.scatter(places_N2[0, 0], places_N2[0, 1], s=50, color="black", marker="s", zorder=4)
    names = ["depot (farther)" if far else "depot", *(stops if len(stops) <= _MOST_NAMED_STOPS else ())]
    for name, place in zip(names, places_N2, strict=False):
        axes.annotate(caption(name, 16), place, (0, 5), textcoords="offset points", size=7, ha="center")
    axes.margins(0.12)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()


def places(task: PackRouteTask) -> Places:
    """The depot and the stops: by `lat` and `lng`, or else by classical scaling of the travel times."""
    times_NN, meta = np.array(task.instance.travel_s, dtype=float), task.meta or {}
    with suppress(KeyError, TypeError, ValueError):
        lat_N, lng_N = np.array([meta["lat"], meta["lng"]], dtype=float)
        if np.shape(lat_N) == (len(times_NN),) and np.isfinite(lat_N + lng_N).all():
            return np.column_stack([lng_N * np.cos(np.radians(lat_N.mean())), lat_N])
    # The stops alone set the layout, since the noise in the long depot legs would swamp their spacing.
    squares_NN = ((times_NN + times_NN.T) / 2) ** 2
    stops_SS, centring_SS = squares_NN[1:, 1:], np.eye(len(times_NN) - 1) - 1 / (len(times_NN) - 1)
    values, vectors = np.linalg.eigh(-centring_SS @ stops_SS @ centring_SS / 2)
    places_S2 = np.pad(vectors * np.sqrt(values.clip(min=0)), ((0, 0), (1, 0)))[:, :-3:-1]
    nearest = places_S2[squares_NN[0, 1:].argmin()]
    heading = nearest / np.hypot(*nearest) if nearest.any() else np.array([1.0, 0.0])
    return np.vstack([nearest + heading * np.sqrt(squares_NN[0, 1:].min()), places_S2])
