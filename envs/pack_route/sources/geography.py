"""Coordinates, and the travel times that follow from them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dispatchlab.errors import InputError
from dispatchlab.sheets import Entry

_EARTH_RADIUS_KM = 6371.0
_NEAR_KM = 100
"""A place within this of the depot is never taken for a slip."""
_FARTHEST_NORTH = 72
"""In degrees. Hardly a road lies beyond it, to the north or the south."""
_DEGREES = re.compile(r"[+-]?(?:\d{1,3}(?:[.,]\d+)?|[.,]\d+)(?:[eE][+-]?\d{1,2})?", re.ASCII)


class Point(NamedTuple):
    lat: float
    lng: float

    @property
    def swapped(self) -> "Point":
        return Point(self.lng, self.lat)


def parse_depot(text: str) -> Point | None:
    """`None` for a name."""
    parts = re.split(r"\s*[,;]\s*|\s+", text.strip(" ()"))
    if not all(_DEGREES.fullmatch(part) for part in parts) or len(parts) == 1:
        return None
    if len(parts) != 2:
        raise InputError(f"--depot takes LAT,LNG with decimal points, not {text!r}")
    point = Point(*map(float, parts))
    if problem := _off_the_earth(point):
        raise InputError(f"--depot {text}: {problem}")
    return point


def point_in(entry: Entry) -> Point | None:
    lat, lng = entry.parsed("latitude", _degrees), entry.parsed("longitude", _degrees)
    if lat is None or lng is None:
        return None
    if problem := _off_the_earth(Point(lat, lng)):
        entry.faults.add(f"{entry.place()}: {problem}")
        return None
    return Point(lat, lng)


def check_against_depot(placed: Sequence[tuple[Entry, Point]], depot: Point, notes: list[str]) -> None:
    """Slips that leave valid coordinates. They go to the entries' faults."""
    swapped = [(entry, point) for entry, point in placed if _looks_swapped(point, depot)]
    if swapped and len(swapped) == len(placed):
        entry = placed[0][0]
        entry.faults.add(
            f"{entry.table.path}: latitude and longitude look swapped, in every row or in --depot: "
            "the orders lie far from the depot, and would be near it the other way round"
        )
        return
    for entry, (lat, lng) in swapped:
        entry.faults.add(f"{entry.place()}: latitude and longitude look swapped ({lat:g}, {lng:g})")
    for entry, point in placed:
        if point == (0, 0) and kilometres([depot], [point]).item() > _NEAR_KM:
            entry.faults.add(f"{entry.place()}: lies at 0, 0, as does an address that was not found")
    if abs(depot.lat) > _FARTHEST_NORTH >= abs(depot.lng):
        notes.append("The whole day lies near a pole. Are latitude and longitude swapped everywhere?")


def _looks_swapped(point: Point, depot: Point) -> bool:
    """It is far from the depot as written, and would be near it the other way round."""
    as_written, swapped = kilometres([depot], [point, point.swapped])[0]
    return bool(as_written > _NEAR_KM and swapped < min(as_written / 4, 10 * _NEAR_KM))


def kilometres(origins: Sequence[Point], destinations: Sequence[Point]) -> Any:
    """Great-circle distances, by origin and destination."""
    (lat_A1, lng_A1), (lat_B, lng_B) = np.radians(origins).T[:, :, None], np.radians(destinations).T
    across_AB = np.cos(lat_A1) * np.cos(lat_B) * np.sin((lng_B - lng_A1) / 2) ** 2
    return (
        2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt((np.sin((lat_B - lat_A1) / 2) ** 2 + across_AB).clip(0, 1)))
    )


def _degrees(text: str) -> float:
    """Unlike in other numbers, a comma here can only be a decimal mark."""
    if not _DEGREES.fullmatch(text := text.replace("\u2212", "-").removesuffix("°")):
        raise ValueError("is not in decimal degrees, such as 12.9716")
    return float(text.replace(",", "."))


def _off_the_earth(point: Point) -> str | None:
    if abs(point.lat) <= 90 and abs(point.lng) <= 180:
        return None
    if abs(point.lng) <= 90 and abs(point.lat) <= 180:
        return f"the latitude {point.lat:g} lies beyond 90; latitude and longitude look swapped"
    return f"{point.lat:g}, {point.lng:g} is no latitude and longitude"
