"""Time and memory of the courier's scorer and reference solver, and the reference's margin over greedy."""

import argparse
import resource
import sys
from itertools import count, islice
from statistics import fmean, median
from time import perf_counter

from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.envs.courier.simulation import expect
from dispatchlab.envs.courier.solvers import solve
from dispatchlab.envs.courier.solvers.greedy import greedy
from dispatchlab.envs.courier.world import World, world_of

COURIER = get_environment("courier")


def seconds(function, *arguments):
    began = perf_counter()
    function(*arguments)
    return perf_counter() - began


def cold(task):
    """A world with none of its tables filled in, and no solution cached."""
    world_of.cache_clear()
    return World(task.scenario, COURIER.rules)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40, help="tasks a subtask")
    options = parser.parse_args()
    print("subtask  solve: median  slowest  greedy's score  reference's raw margin")
    for tier in COURIER.tiers:
        tasks = [COURIER.task(tier, "test", index) for index in range(options.count)]
        played = play([Problem(COURIER, task, "contest") for task in tasks], COURIER.policies["greedy"])
        outcomes = [each.facts.outcome for each in played]
        margin = fmean(t.oracle_score - o.metrics["raw_score"] for t, o in zip(tasks, outcomes, strict=True))
        times = [seconds(solve, cold(task)) for task in tasks]
        score = fmean(each.score for each in outcomes)
        print(f"{tier:>7}  {median(times):11.3f} s  {max(times):5.3f} s  {score:14.2f}  {margin:22.1f}")
    tasks = (COURIER.task("3", "test", index) for index in count())
    largest = list(islice((task for task in tasks if task.rows == task.cols == 12), 5))
    answers = [(task, answer(cold(task))) for task in largest for answer in (greedy, solve)]
    times = [1000 * seconds(expect, cold(task), answer) for task, answer in answers]
    print(f"scoring on 12 x 12 with chance: median {median(times):.1f} ms, slowest {max(times):.1f} ms")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"peak memory {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
