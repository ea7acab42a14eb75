"""Grades the replies in results/ again, and prints the tables of docs/results.md. No model is loaded.

python benchmarks/results.py [--curve docs/curve.png]
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import starmap
from pathlib import Path
from statistics import fmean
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
QUICK = {
    "quick-warmstart": "warm start",
    "quick-phase4": "then GRPO",
    "quick-episode": "or whole episodes",
    "quick-imitation": "or more imitation",
}
"""`make train`, and its controls."""
BRIEF = {
    "brief-warmstart": "brief warm start",
    "brief-grpo": "then GRPO",
    "brief-control": "or more supervised steps",
}
SHIPMENT_TIERS = ("easy", "medium", "hard")
BRIEF_RUNS = {
    ("shipment", "easy"): tuple(BRIEF),
    ("courier", "1"): ("brief-warmstart", "brief-grpo", "warmstart"),
}
STEPS = {"steps-base": "base model, under the mask", "steps-phase1": "after GRPO"}
UNTIL_GRPO = dict(list(STAGES.items())[:2])
PACK_ROUTE_STAGES = UNTIL_GRPO | {"longer": "a second warm start", "phase1": "phase 1"}
MODES = {"shipment": "turns", "pack_route": "coarse", "courier": "traced"}


@cache
def problems(env: str, tier: str) -> list[Problem]:
    environment = get_environment(env)
    tasks = (environment.task(tier, "test", index) for index in range(TASKS_A_TIER))
    return [Problem(environment, task, MODES[env]) for task in tasks]


@cache
def graded(env: str, player: str, tier: str) -> Evaluation | None:
    """`player` is a scripted policy, or a model whose replies are stored. `None` if they aren't."""
    environment, path = get_environment(env), RESULTS / env / "replies" / f"{player}-{tier}.jsonl"
    if player in environment.policies:
        return evaluate(problems(env, tier), environment.policies[player])
    if not path.exists():
        return None
    tasks = [each.task for each in problems(env, tier)]
    answered, replies = load_answers(path, environment, tasks, MODES[env])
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


def quick_table() -> str:
    tiers, (start, ours, *controls) = SHIPMENT_TIERS[:2], QUICK
    players = QUICK | {"naive": "the teacher, `naive`"}
    rows = [
        [label, *(cell(score("shipment", name, tier)) for tier in tiers)] for name, label in players.items()
    ]
    for other in (start, *controls):
        gains = (cell(gain("shipment", other, ours, tier), "+.2f") for tier in tiers)
        rows.append([f"GRPO's lead over {QUICK[other].removeprefix('or ')}", *gains])
    return table(["Player", *tiers], rows)


def steps_table() -> str:
    rows = [[label, cell(score("courier", name, "1"))] for name, label in STEPS.items()]
    rows.append(["paired gain", cell(gain("courier", *STEPS, "1"), "+.2f")])
    return table(["Player", "Courier subtask 1"], [*rows, ["`naive`", cell(score("courier", "naive", "1"))]])


def shipment_table() -> str:
    def row(name: str, label: str) -> list[str]:
        return [label, *(cell(score("shipment", name, tier)) for tier in SHIPMENT_TIERS)]

    players = {name: STAGES[name] for name in ("base", "warmstart", "phase4")}
    players |= _scripted("idle", "random", "first_fit", "greedy", "reference")
    return table(["Player", *SHIPMENT_TIERS], starmap(row, players.items()))


def penalties_table() -> str:
    def times(fault: Fault, stage: str) -> str:
        found = graded("shipment", stage, "medium")
        return str(sum(each.facts.faults.count(fault) for each in found.transcripts)) if found else "not run"

    faults = [each for each in Fault if each != Fault.INVALID_ACTION]
    rows = ([STAGES[stage], *(times(fault, stage) for fault in faults)] for stage in ("warmstart", "phase4"))
    return table(["After", *(f"`{fault}`" for fault in faults)], rows)


def valid_plans(name: str) -> str:
    found = graded("pack_route", name, "easy")
    return f"{fmean(each.facts.outcome.valid for each in found.transcripts):.0%}" if found else "not run"


def pack_route_table() -> str:
    def row(name: str, label: str) -> list[str]:
        return [label, cell(score("pack_route", name, "easy")), valid_plans(name)]

    players = PACK_ROUTE_STAGES | _scripted("idle", "random", "ffd", "stop_aware", "reference")
    return table(["Player", "Grade on easy", "Valid plans"], starmap(row, players.items()))


def courier_table() -> str:
    players = UNTIL_GRPO | _scripted("idle", "random", "greedy", "reference")
    rows = ([label, cell(score("courier", name, "1"))] for name, label in players.items())
    return table(["Player", "Subtask 1"], rows)


def brief_table() -> str:
    def cells(step: int) -> Iterator[str]:
        for (env, tier), names in BRIEF_RUNS.items():
            yield cell(score(env, names[step], tier))
            yield cell(gain(env, names[0], names[step], tier), "+.2f") if step else ""

    header = [title for env, tier in BRIEF_RUNS for title in (f"{env} {tier}", "Paired gain")]
    return table(["Training", *header], ([label, *cells(step)] for step, label in enumerate(BRIEF.values())))


def _scripted(*names: str) -> dict[str, str]:
    return {name: f"`{name}`" for name in names}


def tables() -> list[str]:
    return [
        quick_table(),
        steps_table(),
        shipment_table(),
        penalties_table(),
        pack_route_table(),
        courier_table(),
        brief_table(),
    ]


def draw_curve(figure: Figure) -> None:
    figure.set_size_inches(8, 2.8)
    for axes, tier in zip(figure.subplots(1, 2, sharey=True), SHIPMENT_TIERS, strict=False):
        bars = {
            fill(label, 11): mean for name, label in QUICK.items() if (mean := score("shipment", name, tier))
        }
        means, errors = _with_errors(bars.values())
        axes.bar(list(bars), means, yerr=errors, capsize=3, color=["#b8b8b8", "C0", "#b8b8b8", "#b8b8b8"])
        axes.set(title=f"{tier.capitalize()} shipments", ylabel="score on unseen tasks", ylim=(0, 1.03))
        axes.label_outer()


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
