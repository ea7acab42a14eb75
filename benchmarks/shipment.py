"""Time to make, solve and score a shipment task, and the scores of the scripts that read nothing.

python benchmarks/shipment.py
"""

from collections import Counter
from statistics import median
from time import perf_counter

from dispatchlab.envs import Problem, get_environment, play
from dispatchlab.rewards import ALL_REWARDS

TASKS = 500
LIMITS_MS = {"easy": 50, "medium": 50, "hard": 1000}


def main() -> int:
    environment, missed = get_environment("shipment"), False
    for tier, limit in LIMITS_MS.items():
        times, scores, blind = [], [], Counter()
        for index in range(TASKS):
            began = perf_counter()
            problem = Problem(environment, environment.task(tier, "test", index), "turns")
            (transcript,) = play([problem], environment.policies["reference"])
            ALL_REWARDS(transcript)
            times.append(1000 * (perf_counter() - began))
            scores.append(transcript.facts.outcome.score)
            for name, exploit in environment.exploits.items():
                if exploit.blind:
                    blind[name] += play([problem], exploit.policy)[0].facts.outcome.score / TASKS
        best = max(blind, key=blind.__getitem__)
        print(
            f"{tier}: median {median(times):.1f} ms, slowest {max(times):.1f} ms (limit {limit}); "
            f"reference's lowest score {min(scores):.2f}; best blind script {blind[best]:.2f} ({best})"
        )
        missed |= median(times) > limit
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
