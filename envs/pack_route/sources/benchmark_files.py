"""CVRPLIB and Solomon instances, and their solutions."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from vrplib.parse import parse_solomon, parse_solution, parse_vrplib

from dispatchlab.envs.pack_route.itinerary import Itinerary
from dispatchlab.envs.pack_route.rules import inspect, simple_bound
from dispatchlab.envs.pack_route.task import MAX_STOPS, MAX_VANS, Instance, PackRouteTask, Reference, Van
from dispatchlab.errors import InputError
from dispatchlab.files import read_text, validate, write_text
from dispatchlab.tables import MAX_BYTES

SOLUTION = ".sol"
_KNOWN_KEYS = {
    *("name", "comment", "type", "dimension", "vehicles", "capacity", "depot", "demand", "node_coord"),
    *("node_coord_type", "edge_weight", "edge_weight_type", "edge_weight_format", "display_data"),
    *("display_data_type", "time_window", "service_time"),
}
_MISREAD = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What vrplib and numpy raise for a file that is not as they expect."""


def read_instance(path: Path) -> PackRouteTask:
    """A solution of the same name beside the file becomes the answer key."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 10**6} MB")
    try:
        fields, meta = _convert(_parse(read_text(path)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _MISREAD as error:
        raise InputError(f"{path}: not JSONL, nor a CVRPLIB or Solomon instance: {error}") from error
    task = PackRouteTask(id=path.stem, instance=validate(Instance, fields, str(path)), meta=meta)
    solution = path.with_suffix(SOLUTION)
    return _with_key(task, solution) if solution.is_file() else task


def read_routes(path: Path, instance: Instance) -> list[dict[str, Any]]:
    """As the `vans` of an answer."""
    routes = _solution(path)["routes"]
    if strangers := [n for route in routes for n in route if not 1 <= n <= len(instance.stops)]:
        raise InputError(
            f"{path}: has the customer {strangers[0]}, and they go from 1 to {len(instance.stops)}"
        )
    return [{"route": [instance.stops[number - 1] for number in route]} for route in routes]


def write_solution(path: Path, itinerary: Itinerary) -> None:
    """A route's number is its van's place in the fleet. A better solution in the file is never replaced."""
    task, stops = itinerary.task, itinerary.task.instance.stops
    if itinerary.errors or itinerary.unserved:
        raise InputError(f"{path}: only a valid plan can be a solution, and this one is {itinerary.headline}")
    if sum(len(trip.drops) for trip in itinerary.trips) > len(stops):
        raise InputError(f"{path}: a solution can't say which parcels go where vans share a stop; use .jsonl")
    if path.is_file() and (known := _with_key(task, path).reference) and known.optimum_s < itinerary.cost_s:
        costs = f"{task.in_own_unit(known.optimum_s)} against {task.in_own_unit(itinerary.cost_s)}"
        raise InputError(f"{path}: holds a better solution than this one ({costs}), and was kept")
    routes = [[stops.index(stop) + 1 for stop in trip.drops] for trip in itinerary.trips if trip.drops]
    if (fleet := task.instance.fleet) and len({(each.room, each.shift) for each in fleet}) > 1:
        by_van = dict(zip((trip.name for trip in itinerary.trips if trip.drops), routes, strict=True))
        routes = [by_van.get(vehicle.id, []) for vehicle in fleet]
    lines = [" ".join([f"Route #{number}:", *map(str, route)]) for number, route in enumerate(routes, 1)]
    write_text(path, "\n".join([*lines, f"Cost {task.in_own_unit(itinerary.cost_s)}\n"]))


def _parse(text: str) -> dict[str, Any]:
    parse: Callable[..., dict[str, Any]] = parse_vrplib
    if re.search(r"^\s*CUST NO", text, re.MULTILINE):
        parse, rows = parse_solomon, re.split(r"CUST NO.*", text, maxsplit=1)[1]
        if found := re.search(r"\S*[^\d\s-]\S*", rows):  # vrplib would read it as -1
            raise InputError(f"a Solomon instance holds whole numbers, and not {found[0]!r:.40}")
    data = parse(text, compute_edge_weights=False)
    if strangers := sorted(data.keys() - _KNOWN_KEYS):
        raise InputError(f"has {strangers[0].upper()}, a rule that pack_route doesn't know")
    if (kind := str(data.get("type", "CVRP")).upper()) not in ("CVRP", "ACVRP", "VRPTW", "CVRPTW"):
        raise InputError(f"is of the type {kind:.40}, and only CVRP and VRPTW are known")
    if missing := [key for key in ("capacity", "demand") if key not in data]:
        raise InputError(f"has no {missing[0].upper()}")
    if (nodes := max(len(data["demand"]), len(data.get("node_coord", ())))) - 1 > MAX_STOPS:
        raise InputError(f"has {nodes - 1} customers, and the limit is {MAX_STOPS}")
    if data.get("dimension", nodes) != len(data["demand"]):
        raise InputError(f"has {len(data['demand'])} demands for {data.get('dimension', nodes)} nodes")
    if list(data.get("depot", [0])) != [0]:
        raise InputError("must have one depot, which is the first node")
    return parse(text)


def _convert(data: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """CVRPLIB rounds a distance to the nearest whole number, and Solomon's sets cut it to one decimal."""
    distances, timed = np.asarray(data["edge_weight"], dtype=float), "time_window" in data
    if data.get("edge_weight_type") == "EXACT_2D":
        distances = distances / 1000
    if not np.isfinite(distances).all():
        raise InputError("has a distance that is no number")
    if data.get("edge_weight_type", "EUC_2D") != "EUC_2D":
        scale = 1 if (distances % 1 == 0).all() else 100
        travel = np.round(distances * scale)
    elif timed:
        scale, travel = 10, np.floor(distances * 10 + 1e-9)
    else:
        scale, travel = 1, np.floor(distances + 0.5)
    np.fill_diagonal(travel, 0)
    demands = np.asarray(data["demand"]).tolist()[1:]
    numbers = [f"{number:02}" for number in range(1, len(demands) + 1)]
    vans = data.get("vehicles", MAX_VANS)  # the k in a name is no limit
    vans = min(vans, len(numbers), MAX_VANS)
    fields: dict[str, Any] = {"stops": [f"S{number}" for number in numbers], "travel_s": travel.tolist()}
    fields["parcels"] = [
        {"id": f"P{number}", "stop": f"S{number}", "volume_dl": demand}
        for number, demand in zip(numbers, demands, strict=True)
    ]
    if timed:
        shift, *fields["windows_s"] = np.round(np.asarray(data["time_window"]) * scale).tolist()
        service = np.broadcast_to(data.get("service_time", 0), len(demands) + 1)
        fields["service_s"] = np.round(service[1:] * scale).tolist()
        van = {"capacity_dl": data["capacity"], "shift_s": shift}
        fields["fleet"] = [{"id": f"V{number}", **van} for number in range(1, vans + 1)]
    else:
        fields |= {"vans": vans, "capacity_dl": data["capacity"]}
    meta: dict[str, Any] = {"benchmark_scale": scale}
    if "node_coord" in data:
        meta["x"], meta["y"] = np.asarray(data["node_coord"], dtype=float).T.tolist()
    return fields, meta


def _solution(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        solution: dict[str, Any] = parse_solution(text.replace("\t", " "))
    except _MISREAD as error:
        raise InputError(f"{path}: not a solution, with lines such as `Route #1: 3 1 2`: {error}") from error
    return solution


def _with_key(task: PackRouteTask, path: Path) -> PackRouteTask:
    """The key is what the solution's routes cost here. A solution that can't serve leaves a doubt."""
    key, doubt = None, None
    try:
        plan = tuple(map(Van.model_validate, read_routes(path, task.instance)))
    except InputError as error:
        doubt = f"{error}. It is not used."
    else:
        found, stated = inspect(task.instance, plan), _solution(path).get("cost")
        if found.valid:
            key = Reference(
                optimum_s=found.cost_s, floor_s=simple_bound(task.instance), plans={"optimum": plan}
            )
            if stated not in (None, float(cost := task.in_own_unit(found.cost_s))):
                doubt = f"{path.name} states the cost {stated}, but as rounded here it costs {cost}."
        else:
            doubt = f"{path.name} is not used, since it is invalid: {found.errors[0]}."
    meta = (task.meta or {}) | ({"solution_doubt": doubt} if doubt else {})
    return task.model_copy(update={"reference": key, "meta": meta})
