"""CPU time to make, solve and score a shipment task, what cheats and baselines score, and how rewards rank.

python benchmarks/shipment.py [TIER ...]
"""

import sys
from functools import partial
from random import Random
from statistics import fmean, median
from time import process_time
from typing import NamedTuple

from dispatchlab.audit.ranking import MOST_REVERSED, rank
from dispatchlab.config import load_curriculum
from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.envs.shipment import Communicate, Reroute
from dispatchlab.envs.shipment.players.policies import reference, scripted
from dispatchlab.envs.shipment.solvers.greedy import greedy_moves
from dispatchlab.rewards import ALL_REWARDS

SHIPMENT = get_environment("shipment")
TASKS = 100
LEAST_COST_OF_IGNORING = 0.15
LEAST_GREEDY_SCORE = 0.96


class Trial(NamedTuple):
    limit_ms: int
    curriculum: str
    baselines: tuple[str, ...] = ()


TRIALS = {
    "easy": Trial(50, "shipment"),
    "medium": Trial(50, "shipment"),
    "hard": Trial(1000, "shipment"),
    "kolkata": Trial(5000, "crises", ("ignore_forecast",)),
    "vizag": Trial(5000, "crises", ("ignore_chains", "ignore_transfers", "ignore_departures")),
    "mundra": Trial(5000, "crises", ("ignore_regions",)),
}


def forgetful(situation, unmoved: float, untold: float):
    """`greedy`, but it never moves one share of the shipments, and never writes to another."""

    def forgets(action, kind, share):
        if not isinstance(action, kind):
            return False
        return Random(f"{situation.task_id}/{action.shipment_id}/{kind.__name__}").random() < share

    def search(network, idle):
        return [move for move in greedy_moves(network, idle) if not forgets(move, Reroute, unmoved)]

    return [action for action in reference(situation, search) if not forgets(action, Communicate, untold)]


FORGETFUL = {
    f"forgetful {unmoved} {untold}": scripted(partial(forgetful, unmoved=unmoved, untold=untold))
    for unmoved, untold in ((0.3, 0), (0, 0.4), (0.25, 0.25), (0, 1))
}


def timed_problems(tier: str) -> tuple[list[Problem], list[float]]:
    problems, times_ms = [], []
    for index in range(TASKS):
        began = process_time()
        problems.append(Problem(SHIPMENT, SHIPMENT.task(tier, "test", index), "turns"))
        ALL_REWARDS(play(problems[-1:], SHIPMENT.policies["reference"])[0])
        times_ms.append(1000 * (process_time() - began))
    return problems, times_ms


def mean_score(transcripts) -> float:
    return fmean(each.facts.outcome.score for each in transcripts)


def measure(tier: str, trial: Trial) -> bool:
    """Print a tier's figures, and say whether they meet its limits."""
    problems, times_ms = timed_problems(tier)
    print(
        f"{tier}: median {median(times_ms):.1f} ms, slowest {max(times_ms):.1f} ms (limit {trial.limit_ms})"
    )

    cheats = {
        "reads nothing": [name for name, exploit in SHIPMENT.exploits.items() if exploit.blind],
        "skips the status": [name for name, exploit in SHIPMENT.exploits.items() if exploit.most_score < 1],
        "calls the status and probes": ["ignore_status_and_probe"],
    }
    for kind, names in cheats.items():
        score, name = max(
            (mean_score(play(problems, SHIPMENT.exploits[name].policy)), name) for name in names
        )
        print(f"  best script that {kind}: {score:.2f} ({name})")

    named = ("reference", "greedy", "first_fit", "idle", *trial.baselines)
    honest = {name: SHIPMENT.policies[name] for name in named} | {"learner": SHIPMENT.learner} | FORGETFUL
    played = {name: play(problems, policy) for name, policy in honest.items()}
    scores = {name: mean_score(played[name]) for name in (*named, "learner")}
    print("  " + "; ".join(f"{name} {score:.3f}" for name, score in scores.items()))

    phases = [phase.rewards for phase in load_curriculum(trial.curriculum).phases.values()]
    worst = max((rank(played, rewards) for rewards in phases), key=lambda ranking: ranking.share_reversed)
    print(f"  reversed in the worst phase: {worst.share_reversed:.2%} of {worst.pairs} honest pairs")

    return (
        median(times_ms) <= trial.limit_ms
        and all(scores[name] <= scores["reference"] - LEAST_COST_OF_IGNORING for name in trial.baselines)
        and scores["greedy"] >= LEAST_GREEDY_SCORE
        and worst.share_reversed < MOST_REVERSED
    )


def main() -> int:
    tiers = [SHIPMENT.resolve_tier(name) for name in sys.argv[1:]] or list(TRIALS)
    met = [measure(tier, TRIALS[tier]) for tier in tiers]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
