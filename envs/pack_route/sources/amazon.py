"""Tasks from the files of the 2021 Amazon Last Mile Routing Research Challenge (CC BY-NC 4.0)."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from math import isfinite, prod
from pathlib import Path
from random import Random
from typing import Any

import ijson

from dispatchlab.envs.formats import Split
from dispatchlab.envs.pack_route.generator import make_task
from dispatchlab.envs.pack_route.sources.synthetic import DeliveryRoute
from dispatchlab.envs.pack_route.task import MAX_LEG_S, TIERS, PackRouteTask
from dispatchlab.errors import InputError
from dispatchlab.files import read_text

_FILES = ("route_data.json", "package_data.json", "travel_times.json")
_PREFIXES = ("", "new_", "eval_")
_SPLIT_CYCLE = ("test", "val", *["train"] * 8)
_MISREAD = (KeyError, TypeError, AttributeError, ValueError, OverflowError, StopIteration)


@dataclass(frozen=True)
class _Outline:
    """A route without its travel times."""

    codes: list[str]
    """The depot first."""
    parcels_dl: list[list[int]]
    lat_lng: list[tuple[float, float]]
    meta: dict[str, Any]


def amazon_jobs(
    folder: Path, tier: str, split: Split, count: int, seed: int
) -> Iterator[Callable[[], PackRouteTask]]:
    """A job for each task, in the order of `travel_times.json`, of which one route at a time is in memory."""
    if tier not in TIERS:
        raise InputError(f"--from-amazon makes the tiers {', '.join(TIERS)}, and not {tier}")
    routes, packages, times = _find_files(folder)
    outlines = _read_outlines(routes, packages)
    # Split by route, and before the size filter, so that no route is in two splits on any tier.
    ranked = sorted(outlines, key=lambda route_id: sha256(route_id.encode()).digest())
    in_split = [key for rank, key in enumerate(ranked) if _SPLIT_CYCLE[rank % len(_SPLIT_CYCLE)] == split]
    stops = max(stops for stops, _ in TIERS[tier])
    usable = [key for key in in_split if len(outlines[key].parcels_dl) >= stops]
    if not usable:
        raise InputError(
            f"{routes}: none of the {len(in_split)} routes in the {split} split has {stops} stops"
        )
    Random(f"{tier}/{seed}").shuffle(usable)
    wanted = {key: range(first, count, len(usable)) for first, key in enumerate(usable[:count])}
    for route_id, table in _stream(times):
        if route_id in wanted:
            route = _join(route_id, outlines[route_id], table, split, times)
            yield from (partial(_task, route, tier, seed, index) for index in wanted.pop(route_id))
        if not wanted:
            return
    raise InputError(f"{times}: has no times for {next(iter(wanted))}")


def _task(route: DeliveryRoute, tier: str, seed: int, index: int) -> PackRouteTask:
    random = Random(f"{route.token}/{tier}/{seed}/{index}")
    return make_task(tier, lambda _: route, random, serial=seed * 10**6 + index)


def _find_files(folder: Path) -> list[Path]:
    for prefix in _PREFIXES:
        paths = [folder / f"{prefix}{name}" for name in _FILES]
        if all(path.is_file() for path in paths):
            return paths
    raise InputError(
        f"{folder}: must hold {', '.join(_FILES)}, all plain or all with the prefix new_ or eval_"
    )


def _read_outlines(routes_path: Path, packages_path: Path) -> dict[str, _Outline]:
    routes, packages = _load(routes_path), _load(packages_path, object_hook=_shrink_package)
    outlines = {}
    for route_id, route in routes.items():
        try:
            stops = route["stops"]
            depot = next(code for code, stop in stops.items() if stop["type"] == "Station")
            volumes = {code: list(filter(None, each.values())) for code, each in packages[route_id].items()}
            codes = [depot, *(code for code in stops if code != depot and volumes.get(code))]
            station = route["station_code"]
            outlines[route_id] = _Outline(
                codes,
                [[int(volume) for volume in volumes[code]] for code in codes[1:]],
                [(stops[code]["lat"], stops[code]["lng"]) for code in codes],
                {
                    "route_id": route_id,
                    "station": station,
                    "city": station[:3],
                    "date": route["date_YYYY_MM_DD"],
                },
            )
        except _MISREAD as error:
            lacks = (
                "a stop of type Station"
                if isinstance(error, StopIteration)
                else f"the expected form ({error!r})"
            )
            raise InputError(f"{routes_path} with {packages_path.name}: {route_id} lacks {lacks}") from error
    return outlines


def _load(path: Path, **options: Any) -> dict[str, Any]:
    # These two hold bare NaN, which Python's json accepts and ijson doesn't.
    text = read_text(path)
    try:
        return dict(json.loads(text, **options))
    except _MISREAD as error:
        raise InputError(f"{path}: not the challenge's JSON: {error}") from error


def _shrink_package(record: dict[str, Any]) -> Any:
    """A package as its volume in dl, so that the full set fits in memory. One of unknown size is left out."""
    if "dimensions" not in record:
        return record
    cm3 = prod(record["dimensions"][side] for side in ("depth_cm", "height_cm", "width_cm"))
    return max(1, round(cm3 / 100)) if isfinite(cm3) else None


def _stream(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        with path.open("rb") as file:
            yield from ijson.kvitems(file, "", use_float=True)
    except (ijson.JSONError, OSError) as error:
        raise InputError(f"{path}: can't be read as JSON: {str(error).splitlines()[0]}") from error


def _join(route_id: str, outline: _Outline, table: Any, split: Split, path: Path) -> DeliveryRoute:
    try:
        travel = [[round(table[a][b]) for b in outline.codes] for a in outline.codes]
    except _MISREAD as error:
        raise InputError(f"{path}: {route_id} lacks a time between two of its stops ({error!r})") from error
    if not 0 <= min(map(min, travel)) <= max(map(max, travel)) <= MAX_LEG_S:
        raise InputError(f"{path}: {route_id} has a time that is negative or over {MAX_LEG_S} s")
    token = route_id.removeprefix("RouteID_")[:8]
    return DeliveryRoute(token, outline.parcels_dl, travel, outline.meta | {"split": split}, outline.lat_lng)
