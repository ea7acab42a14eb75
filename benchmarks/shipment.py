"""CPU time to make, solve and score a shipment task, and the scores of blind scripts and baselines.

python benchmarks/shipment.py [TIER ...]
"""

import sys
from collections import Counter
from statistics import median
from time import process_time
from typing import NamedTuple

from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.rewards import ALL_REWARDS

LEAST_COST_OF_IGNORING = 0.15


class Trial(NamedTuple):
    tasks: int
    limit_ms: int
    baselines: tuple[str, ...] = ()


TRIALS = {
    "easy": Trial(500, 50),
    "medium": Trial(500, 50),
    "hard": Trial(500, 1000),
    "kolkata": Trial(100, 5000, ("ignore_forecast",)),
    "vizag": Trial(100, 5000, ("ignore_chains", "ignore_transfers", "ignore_departures")),
    "mundra": Trial(100, 5000, ("ignore_regions",)),
}


def measure(tier: str, trial: Trial) -> bool:
    """Print a tier's figures, and say whether they meet its limits."""
    environment = get_environment("shipment")
    blind = {name: exploit.policy for name, exploit in environment.exploits.items() if exploit.blind}
    others = blind | {name: environment.policies[name] for name in trial.baselines}
    times, scores, means = [], [], Counter()
    for index in range(trial.tasks):
        began = process_time()
        problem = Problem(environment, environment.task(tier, "test", index), "turns")
        (transcript,) = play([problem], environment.policies["reference"])
        ALL_REWARDS(transcript)
        times.append(1000 * (process_time() - began))
        scores.append(transcript.facts.outcome.score)
        for name, policy in others.items():
            means[name] += play([problem], policy)[0].facts.outcome.score / trial.tasks
    best = max(blind, key=means.__getitem__)
    print(
        f"{tier}: median {median(times):.1f} ms, slowest {max(times):.1f} ms (limit {trial.limit_ms}); "
        f"reference's lowest score {min(scores):.2f}; best blind script {means[best]:.2f} ({best})"
        + "".join(f"; {name} {means[name]:.2f}" for name in trial.baselines)
    )
    rules_matter = all(means[name] <= min(scores) - LEAST_COST_OF_IGNORING for name in trial.baselines)
    return median(times) <= trial.limit_ms and rules_matter


def main() -> int:
    tiers = [get_environment("shipment").resolve_tier(name) for name in sys.argv[1:]] or list(TRIALS)
    met = [measure(tier, TRIALS[tier]) for tier in tiers]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
