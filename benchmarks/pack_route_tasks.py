"""What a file of pack_route tasks looks like, to set synthetic tasks beside real ones.

python benchmarks/pack_route_tasks.py TASKS.jsonl ...
"""

import sys
from itertools import permutations

import numpy as np

from dispatchlab.envs import get_environment
from dispatchlab.envs.pack_route.rules import grade_cost
from dispatchlab.envs.task_files import load_tasks


def describe(source: str) -> None:
    tasks = load_tasks(get_environment("pack_route"), source)
    instances, keys = [task.instance for task in tasks], [task.reference for task in tasks]
    ln_volumes = np.log([volume for each in instances for volume in each.volumes()])
    counts = np.array([len(parcels) for each in instances for parcels in each.parcels_by_stop().values()])
    depot_legs = [leg for each in instances for leg in each.travel_s[0][1:]]
    there, back = np.array(
        [
            (each.travel_s[a][b], each.travel_s[b][a])
            for each in instances
            for a, b in permutations(range(1, len(each.travel_s)), 2)
        ]
    ).T
    grades = {
        name: np.mean(
            [grade_cost(cost, key.optimum_s, key.floor_s) for key in keys if (cost := getattr(key, name))]
        )
        for name in ("ffd_s", "stop_aware_best_s")
    }
    print(f"{source}: {len(tasks)} tasks")
    print(f"  ln volume in dl: mean {ln_volumes.mean():.2f}, deviation {ln_volumes.std():.2f}")
    print("  stops with 1, 2, 3 parcels:", *(f"{np.mean(counts == count):.0%}" for count in (1, 2, 3)))
    print("  depot legs, centiles 5, 50, 95:", *np.percentile(depot_legs, (5, 50, 95)).round().astype(int))
    print("  other legs, centiles 10, 50, 90:", *np.percentile(there, (10, 50, 90)).round().astype(int))
    print(f"  median asymmetry: {np.median(2 * abs(there - back) / np.maximum(1, there + back)):.1%}")
    print(f"  grades: ffd {grades['ffd_s']:.2f}, stop_aware {grades['stop_aware_best_s']:.2f}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        describe(argument)
