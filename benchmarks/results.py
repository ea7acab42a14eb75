"""Grades the replies in results/ again, and prints the tables of docs/results.md. No model is loaded.

python benchmarks/results.py [--curve docs/curve.png]
"""

import argparse
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from textwrap import fill

from matplotlib.figure import Figure

from dispatchlab.comparison import Mean, compare
from dispatchlab.drawing import render
from dispatchlab.envs import Fault, Problem, get_environment
from dispatchlab.envs.loop import Replay
from dispatchlab.envs.task_files import load_answers
from dispatchlab.evaluation import Evaluation, evaluate

RESULTS = Path(__file__).parents[1] / "results"
TASKS_A_TIER = 100

STAGES = {"base": "base model", "warmstart": "warm start"} | {f"phase{n}": f"phase {n}" for n in range(1, 5)}
BRIEF = {
    "brief-warmstart": "brief warm start",
    "brief-grpo": "then GRPO",
    "brief-control": "or more supervised steps",
}
SHIPMENT_TIERS = ("easy", "medium", "hard")


@cache
def problems(env: str, tier: str) -> list[Problem]:
    environment = get_environment(env)
    tasks = (environment.task(tier, "test", index) for index in range(TASKS_A_TIER))
    return [Problem(environment, task, environment.modes[0]) for task in tasks]


@cache
def graded(env: str, player: str, tier: str) -> Evaluation | None:
    """`player` is a scripted policy, or a model whose replies are stored. `None` if they aren't."""
    environment, path = get_environment(env), RESULTS / env / "replies" / f"{player}-{tier}.jsonl"
    if player in environment.policies:
        return evaluate(problems(env, tier), environment.policies[player])
    if not path.exists():
        return None
    tasks = [each.task for each in problems(env, tier)]
    answered, replies = load_answers(path, environment, tasks, environment.modes[0])
    if len(answered) != TASKS_A_TIER:
        raise ValueError(f"{path} answers {len(answered)} tasks, not {TASKS_A_TIER}")
    return evaluate(answered, Replay(replies))


def score(env: str, player: str, tier: str) -> Mean | None:
    found = graded(env, player, tier)
    return found and Mean(found.score, found.ci95, len(found.scores))


def gain(env: str, before: str, after: str, tier: str) -> Mean | None:
    pair = {name: found for name in (before, after) if (found := graded(env, name, tier))}
    tiers = {each.task.id: tier for each in problems(env, tier)}
    return compare(pair, tiers)[1].difference if len(pair) == 2 else None


def cell(mean: Mean | None, style: str = ".2f") -> str:
    return f"{mean.mean:{style}} ({mean.ci95[0]:{style}} to {mean.ci95[1]:{style}})" if mean else "not run"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def scores_table(env: str, tiers: Sequence[str], scripted: Sequence[str]) -> str:
    players = STAGES | {name: f"`{name}`" for name in scripted}
    rows = ([label, *(cell(score(env, name, tier)) for tier in tiers)] for name, label in players.items())
    return table(["Player", *tiers], rows)


def phases_table(env: str, tiers: Sequence[str]) -> str:
    steps = [(f"phase {n}", list(STAGES)[n], f"phase{n}") for n in range(1, 5)]
    steps.append(("all four", "warmstart", "phase4"))
    rows = ([label, *(cell(gain(env, *pair, tier), "+.3f") for tier in tiers)] for label, *pair in steps)
    return table(["Gain from", *tiers], rows)


def penalties_table(env: str, tiers: Sequence[str], faults: Iterable[Fault]) -> str:
    def times(fault: Fault, stage: str) -> str:
        played = [found for tier in tiers if (found := graded(env, stage, tier))]
        count = sum(each.facts.faults.count(fault) for found in played for each in found.transcripts)
        return str(count) if len(played) == len(tiers) else "not run"

    stages = ("warmstart", "phase3", "phase4")
    rows = ([f"`{fault}`", *(times(fault, stage) for stage in stages)] for fault in faults)
    return table([f"Times in {TASKS_A_TIER * len(tiers)} episodes", *map(STAGES.__getitem__, stages)], rows)


def brief_table(env: str, tier: str) -> str:
    start = next(iter(BRIEF))
    rows = (
        [label, cell(score(env, name, tier)), cell(gain(env, start, name, tier), "+.2f") * (name != start)]
        for name, label in BRIEF.items()
    )
    return table(["Training", tier, "Paired gain"], rows)


def tables() -> list[str]:
    trained_on = SHIPMENT_TIERS[:2]
    return [
        scores_table("shipment", SHIPMENT_TIERS, ("idle", "random", "first_fit", "reference")),
        phases_table("shipment", trained_on),
        penalties_table("shipment", trained_on, (each for each in Fault if each != Fault.INVALID_ACTION)),
        brief_table("shipment", "easy"),
    ]


def draw_curve(figure: Figure) -> None:
    figure.set_size_inches(8, 2.8)
    whole, brief = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    for tier in SHIPMENT_TIERS:
        points = {at: mean for at, name in enumerate(STAGES) if (mean := score("shipment", name, tier))}
        whole.errorbar(list(points), *_with_errors(points.values()), fmt="o-", capsize=3, label=tier)
    whole.set(title="The shipment curriculum", ylabel="score on unseen tasks", ylim=(-0.03, 1.03))
    whole.set_xticks(range(len(STAGES)), [fill(label, 7) for label in STAGES.values()])
    whole.legend(loc="lower right")
    bars = {
        fill(label, 11): mean for name, label in BRIEF.items() if (mean := score("shipment", name, "easy"))
    }
    means, errors = _with_errors(bars.values())
    brief.bar(list(bars), means, yerr=errors, capsize=3, color=["#b8b8b8", "C0", "#b8b8b8"])
    brief.set(title="GRPO's own share, on easy")


def _with_errors(means: Iterable[Mean]) -> tuple[Sequence[float], list[Sequence[float]]]:
    points = [(each.mean, each.mean - each.ci95[0], each.ci95[1] - each.mean) for each in means]
    values, below, above = zip(*points, strict=True)
    return values, [below, above]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curve", type=Path, help="Draw the scores in this PNG file.")
    curve = parser.parse_args().curve
    print(*tables(), sep="\n\n")
    if curve:
        curve.write_bytes(render(draw_curve, "png"))
