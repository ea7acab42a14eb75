"""The time and memory of `dispatchlab dispatch` on 200 late shipments, from the start of the process.

python benchmarks/dispatch.py [--policy NAME] [--shipments N] [--lanes N ...]
"""

import argparse
import json
import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter

from dispatchlab.tables import write_table

LIMIT_SECONDS = 10
LIMIT_MB = 1000
NOW = datetime(2026, 12, 29, 9)
CAUSES = ("vehicle breakdown", "heavy rain", "bridge repairs", "a tanker fire", "farmers' march")
CARGO = {"insulin": "Y", "frozen prawns": "Y", "LED TVs": "N", "auto parts": "N", "paper reels": "N"}
PLACES = ("Pune", "Nashik", "Surat", "Indore", "Nagpur", "Vapi", "Satara", "Dhule")


def write_day(folder: Path, shipments: int, lanes: int) -> list[str]:
    """Each lane's main road is blocked, and its detours have room for about half of its shipments."""
    random, routes, rows = Random(f"{shipments}/{lanes}"), [], []
    for lane in range(lanes):
        ends, hours = (f"Depot {lane + 1}", random.choice(PLACES)), round(random.uniform(2, 9), 1)
        routes.append(
            (f"NH{lane}", *ends, hours, random.choice(("heavy", "closed")), 0, random.choice(CAUSES))
        )
        for number, state in enumerate(("clear", "light", "heavy")):
            room = random.randint(0, max(1, shipments // lanes // 2))
            routes.append(
                (f"SH{lane}-{number}", *ends, round(hours + random.uniform(0, 2), 1), state, room, "")
            )
        for number in range(lane, shipments, lanes):
            eta = NOW + timedelta(hours=hours, minutes=random.randint(240, 420))
            promised = eta - timedelta(minutes=random.randint(30, 240))
            cargo, value = random.choice(list(CARGO)), random.randint(5_000, 900_000)
            rows.append((f"CN-{884000 + number}", cargo, CARGO[cargo], value, f"NH{lane}", promised, eta))
    write_table(
        folder / "routes.csv", ("id", "origin", "destination", "hours", "state", "room", "cause"), routes
    )
    write_table(
        folder / "shipments.csv", ("id", "cargo", "perishable", "value", "route", "promised_by", "eta"), rows
    )
    return [f"--shipments={folder / 'shipments.csv'}", f"--routes={folder / 'routes.csv'}", f"--now={NOW}"]


def measure(policy: str, shipments: int, lanes: int) -> bool:
    """Print one day's figures, and say whether they meet the solver's limits."""
    with TemporaryDirectory() as folder:
        tables = write_day(Path(folder), shipments, lanes)
        command = [sys.executable, "-m", "dispatchlab", "dispatch", *tables, "--policy", policy, "--json"]
        began = perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            plan = json.load(process.stdout)
            _, _, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - began
    cpu_seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (10**6 if sys.platform == "darwin" else 10**6 / 1024)
    print(
        f"{shipments} shipments, {lanes} lanes: {seconds:.1f} s, of CPU {cpu_seconds:.1f} s, "
        f"{megabytes:.0f} MB; {len(plan['actions'])} moves, {len(plan['messages'])} messages, "
        f"{len(plan['flags'])} flags, score {plan['comparison']['plan']['score']:.2f}"
    )
    return seconds < LIMIT_SECONDS and megabytes < LIMIT_MB and len(plan["messages"]) == shipments


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="reference")
    parser.add_argument("--shipments", type=int, default=200)
    parser.add_argument("--lanes", type=int, nargs="+", default=[1, 10, 100])
    flags = parser.parse_args()
    met = [measure(flags.policy, flags.shipments, lanes) for lanes in flags.lanes]
    return int(flags.policy == "reference" and not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
