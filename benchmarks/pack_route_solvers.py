"""The reference beside CP-SAT alone, on the same tasks in one run.

python benchmarks/pack_route_solvers.py [TASKS.jsonl]

Without a file it takes the first four `hard` test tasks. CP-SAT starts cold, with all cores and its usual
stopping rule. The reference has one core.
"""

import sys
from time import perf_counter

from dispatchlab.envs import get_environment
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import proof, reference
from dispatchlab.envs.task_files import load_tasks


def main() -> int:
    environment = get_environment("pack_route")
    if len(sys.argv) > 1:
        tasks = load_tasks(environment, sys.argv[1])
    else:
        tasks = [environment.task("hard", "test", index) for index in range(4)]
    reference.forget()  # the generator has solved them already
    print("stops | PyVRP cost, s | CP-SAT cost, bound, s to its best, s in all")
    ours_s = found_s = theirs_s = 0.0
    never_worse = True
    for task in tasks:
        began = perf_counter()
        cost = inspect(task.instance, reference.solve(task.instance)).cost_s
        solved = perf_counter()
        rival = proof.prove(task.instance, start=None)
        ours, theirs = solved - began, perf_counter() - solved
        print(
            f"{len(task.instance.stops):5} | {cost} {ours:.2f} | "
            f"{rival.cost_s} {rival.lower_bound_s} {rival.found_after_s:.1f} {theirs:.1f}",
            flush=True,
        )
        ours_s, found_s, theirs_s = ours_s + ours, found_s + rival.found_after_s, theirs_s + theirs
        never_worse &= cost <= rival.cost_s
    print(
        f"speed-up {theirs_s / ours_s:.0f}x, or {found_s / ours_s:.0f}x to CP-SAT's best plan; "
        f"never worse: {never_worse}"
    )
    return int(not never_worse or theirs_s < 20 * ours_s)


if __name__ == "__main__":
    raise SystemExit(main())
