"""The reference on CVRPLIB and Solomon instances, checked by code that shares nothing with it.

python benchmarks/pack_route_public.py FOLDER [SECONDS]

Each instance in FOLDER needs its best known solution beside it. It exits 1 if a plan breaks a rule, or costs
over 1% more. The checker reads the files itself, and imports neither dispatchlab nor vrplib.
"""

import re
import subprocess
import sys
from itertools import pairwise
from math import dist, floor, inf
from pathlib import Path
from tempfile import TemporaryDirectory

MOST_GAP = 0.01


def checked_cost(instance: Path, solution: Path) -> float:
    """Raises `ValueError` for a solution that breaks a rule."""
    text = instance.read_text()
    leg, demands, capacity, times, vans = _solomon(text) if "CUST NO" in text else _cvrplib(text)
    lines = re.findall(r"Route #\d+:(.*)", solution.read_text())
    routes = [list(map(int, line.split())) for line in lines]
    if sorted(customer for route in routes for customer in route) != list(range(1, len(demands))):
        raise ValueError("not every customer is served exactly once")
    if len(routes) > vans or any(sum(demands[each] for each in route) > capacity for route in routes):
        raise ValueError("too many vans, or one is overloaded")
    for route in routes if times else ():
        now = 0.0
        for a, b in pairwise([0, *route, 0]):
            ready, due, service = times[b]
            if (now := max(ready, now + leg(a, b))) > due + 1e-6:
                raise ValueError(f"node {b} is reached late")
            now += service
    return round(sum(leg(a, b) for route in routes for a, b in pairwise([0, *route, 0])), 1)


def _solomon(text):
    fleet, *rows = (list(map(int, line.split())) for line in re.findall(r"^[ \t]*\d[\d \t]+$", text, re.M))

    def leg(a, b):
        return floor(10 * dist(rows[a][1:3], rows[b][1:3])) / 10

    return leg, [row[3] for row in rows], fleet[1], [row[4:] for row in rows], fleet[0]


def _cvrplib(text):
    def section(name):
        found = re.search(name + r"_SECTION([-\d.\s]+)", text)
        return list(map(float, found[1].split())) if found else []

    points, lower_rows = section("NODE_COORD"), section("EDGE_WEIGHT")

    def leg(a, b):
        if lower_rows:
            return lower_rows[max(a, b) * (max(a, b) - 1) // 2 + min(a, b)]
        return floor(dist(points[3 * a + 1 : 3 * a + 3], points[3 * b + 1 : 3 * b + 3]) + 0.5)

    return leg, section("DEMAND")[1::2], int(re.search(r"CAPACITY\s*:\s*(\d+)", text)[1]), None, inf


def main() -> int:
    folder, seconds, gaps = Path(sys.argv[1]), [*sys.argv[2:], "10"][0], []
    print("instance | ours | best known | gap")
    with TemporaryDirectory() as scratch:
        for best in sorted(folder.glob("*.sol")):
            instance = next(path for path in map(best.with_suffix, (".vrp", ".txt")) if path.is_file())
            # A copy, so that the solver never sees the best known solution.
            (alone := Path(scratch, instance.name)).write_bytes(instance.read_bytes())
            ours = alone.with_suffix(".sol")
            command = ["dispatchlab", "solve", "pack_route", alone, "-o", ours, "--time-limit", seconds]
            subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
            cost, known = checked_cost(instance, ours), checked_cost(instance, best)
            gaps.append(cost / known - 1)
            print(f"{instance.stem} | {cost:g} | {known:g} | {gaps[-1]:.2%}", flush=True)
    return int(max(gaps) > MOST_GAP)


if __name__ == "__main__":
    raise SystemExit(main())
