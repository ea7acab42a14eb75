"""Time and size of the report of a run with 10,000 steps, made by repeating a real run's metrics."""

import argparse
import shutil
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

STEPS = 10_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir", type=Path, help="a finished run")
    with TemporaryDirectory() as scratch:
        weights = shutil.ignore_patterns("checkpoint-*", "adapter")
        run = shutil.copytree(parser.parse_args().run_dir, Path(scratch) / "run", ignore=weights)
        phases = list(run.glob("phase*/metrics.jsonl"))
        for path in phases:
            path.write_text("".join(islice(cycle(path.read_text().splitlines(True)), STEPS // len(phases))))
        began = perf_counter()
        subprocess.run([Path(sys.executable).with_name("dispatchlab"), "report", run], check=True)
        print(f"{perf_counter() - began:.1f} s, {(run / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
