"""The reference on the largest days that a task may hold, and the time to generate a windowed day.

python benchmarks/pack_route_scale.py [--cpu-time]

It exits 1 unless each large day beats nearest neighbour within 30 s and 1 GB, and a windowed day of 14 stops
takes under a second in the mean. On a busy machine, --cpu-time counts this process's time alone.
"""

import argparse
import os
import resource
import sys
from dataclasses import replace
from math import ceil, hypot
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from dispatchlab.envs.pack_route.generator import numbered
from dispatchlab.envs.pack_route.ruled_generator import RULED_TIERS, make_ruled_task
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.solvers.nearest import nearest_plan
from dispatchlab.envs.pack_route.sources.synthetic import synthetic_volume
from dispatchlab.envs.pack_route.task import MAX_PARCELS, MAX_STOPS, Instance

MOST_SECONDS, MOST_GB, MOST_SECONDS_A_TASK = 30, 1, 1
GENERATED = 10


def large_day(vans: int, fill: float, windows: bool) -> Instance:
    random = Random(0)
    places = [(0, 0), *((random.uniform(-1500, 1500), random.uniform(-1500, 1500)) for _ in range(MAX_STOPS))]
    travel = [[round(hypot(ax - bx, ay - by)) for bx, by in places] for ax, ay in places]
    stops, parcels = numbered(
        [[synthetic_volume(random) for _ in range(MAX_PARCELS // MAX_STOPS)] for _ in range(MAX_STOPS)]
    )
    day = {"stops": stops, "parcels": parcels, "travel_s": travel, "vans": vans}
    day["capacity_dl"] = ceil(sum(parcel.volume_dl for parcel in parcels) / vans / fill)
    if windows:
        opens = [3600 * random.randint(8, 15) for _ in stops]
        day |= {"windows_s": [(each, each + 7200) for each in opens], "service_s": [300] * MAX_STOPS}
    return Instance.model_validate(day)


def peak_gb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true")
    now, passed = process_time if parser.parse_args().cpu_time else perf_counter, True
    tier, seconds = replace(RULED_TIERS["windows"], stops=(14, 14)), []
    for index in range(GENERATED):
        began = now()
        make_ruled_task(tier, str(index), Random(index))
        seconds.append(now() - began)
    print(f"a windowed day of 14 stops: {fmean(seconds):.2f} s in the mean, {max(seconds):.2f} s at most")
    print(f"{MAX_STOPS} stops, {MAX_PARCELS} parcels | reference | nearest neighbour | s | peak GB so far")
    for vans, fill, windows in ((20, 0.9, False), (20, 0.9, True)):
        day, began = large_day(vans, fill, windows), now()
        ours = inspect(day, reference.solve(day))
        took, theirs = now() - began, inspect(day, nearest_plan(day))
        skips = f", skipping {len(theirs.skipped)} stops" if theirs.skipped else ""
        name = f"{vans} vans, {fill:.0%} full" + (", windows" if windows else "")
        print(f"{name} | {ours.cost_s} | {theirs.cost_s}{skips} | {took:.1f} | {peak_gb():.2f}", flush=True)
        passed &= ours.valid and ours.rank < theirs.rank and took < MOST_SECONDS and peak_gb() < MOST_GB
    return int(not passed or fmean(seconds) >= MOST_SECONDS_A_TASK)


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["DISPATCHLAB_CACHE"]:
        raise SystemExit(main())
