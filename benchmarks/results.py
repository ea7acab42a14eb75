"""Grades the replies in results/ again, and prints the tables of docs/results.md. No model is loaded.

python benchmarks/results.py [--curve docs/curve.png]
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dispatchlab.comparison import Mean, compare
from dispatchlab.drawing import render
from dispatchlab.envs import Problem, get_environment
from dispatchlab.envs.loop import Replay
from dispatchlab.envs.task_files import load_answers
from dispatchlab.evaluation import Evaluation, evaluate

RESULTS = Path(__file__).parents[1] / "results"
TASKS_A_TIER = 100
MODES = {"shipment": "turns", "pack_route": "steps", "courier": "steps"}
"""For the scripted players. A stored reply names its own."""

SHIPMENT_TIERS = ("easy", "medium")
SHIPMENT_STAGES = {"base": "base model", "quick-warmstart": "warm start", "quick-phase4": "phase 4"}
OTHER_SEEDS = {f"seed{seed}-phase4": f"phase 4, with seed {seed}" for seed in (1, 2)}
EVERY_STAGE = {"seed3-warmstart": "warm start"} | {
    f"seed3-phase{each}": f"phase {each}" for each in range(1, 5)
}
CONTROLS = {"quick-episode": "whole episodes", "quick-imitation": "more imitation"}
SHIPPED = "resorts-phase1"
LAST_RESORTS_STAGES = {"resorts-warmstart": "warm start", SHIPPED: "phase 1"}
COURIER_STAGES = {"steps-base": "base model", "steps-phase1": "phase 1"}
PACK_ROUTE_STAGES = COURIER_STAGES | {"steps-phase2": "phase 2"}
COURIER = get_environment("courier")


@cache
def problems(env: str, tier: str) -> list[Problem]:
    environment = get_environment(env)
    tasks = (environment.task(tier, "test", index) for index in range(TASKS_A_TIER))
    return [Problem(environment, task, MODES[env]) for task in tasks]


@cache
def graded(env: str, player: str, tier: str) -> Evaluation:
    """`player` is a scripted policy, or a model whose replies are stored."""
    environment, path = get_environment(env), RESULTS / env / "replies" / f"{player}-{tier}.jsonl"
    if player in environment.policies:
        return evaluate(problems(env, tier), environment.policies[player])
    tasks = [each.task for each in problems(env, tier)]
    answered, replies = load_answers(path, environment, tasks, MODES[env])
    if len(answered) != TASKS_A_TIER:
        raise ValueError(f"{path} answers {len(answered)} tasks, not {TASKS_A_TIER}")
    return evaluate(answered, Replay(replies))


def score(env: str, player: str, tier: str) -> Mean:
    found = graded(env, player, tier)
    return Mean(found.score, found.ci95, len(found.scores))


def gain(env: str, before: str, after: str, tier: str) -> Mean:
    pair = {name: graded(env, name, tier) for name in (before, after)}
    return compare(pair, {each.task.id: tier for each in problems(env, tier)})[1].difference


def contest_points(player: str) -> float:
    played = [each for subtask in COURIER.tiers for each in graded("courier", player, subtask).transcripts]
    earned, _ = COURIER.points(played)["total"]
    return earned


def cell(mean: Mean, style: str = ".2f") -> str:
    return f"{mean.mean:{style}} ({mean.ci95[0]:{style}} to {mean.ci95[1]:{style}})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def shipment_table() -> str:
    more_imitation = {"resorts-imitation": "more imitation"}
    teachers = _scripted("first_fit", "first_fit_exploring")
    rows = [
        *_shipment_scores("`shipment`", SHIPMENT_STAGES | OTHER_SEEDS | _controls(CONTROLS)),
        *_shipment_leads("`shipment`", "quick-phase4", {"quick-warmstart": "the warm start"} | CONTROLS),
        *_shipment_scores("`shipment`, with seed 3", EVERY_STAGE),
        *_shipment_scores("`shipment_first_fit`", {"phase4": "phase 4"}),
        *_shipment_scores("`shipment_last_resorts`", LAST_RESORTS_STAGES | _controls(more_imitation)),
        *_shipment_leads(
            "`shipment_last_resorts`",
            SHIPPED,
            {"resorts-warmstart": "the warm start"} | more_imitation | teachers,
        ),
        *_shipment_scores("a script", _scripted("naive") | teachers | _scripted("greedy")),
    ]
    return table(["Made by", "Player", *SHIPMENT_TIERS], rows)


def _shipment_scores(maker: str, players: Mapping[str, str]) -> Iterator[list[str]]:
    for name, label in players.items():
        yield [maker, label, *(cell(score("shipment", name, tier)) for tier in SHIPMENT_TIERS)]


def _shipment_leads(maker: str, leader: str, others: Mapping[str, str]) -> Iterator[list[str]]:
    for name, label in others.items():
        gains = (cell(gain("shipment", name, leader, tier), "+.2f") for tier in SHIPMENT_TIERS)
        yield [maker, f"GRPO's lead over {label}", *gains]


def pack_route_table() -> str:
    players = PACK_ROUTE_STAGES | _scripted("naive", "nearest")
    rows = [[label, cell(score("pack_route", name, "medium"))] for name, label in players.items()]
    lead = cell(gain("pack_route", "nearest", "steps-phase2", "medium"), "+.2f")
    return table(["Player", "medium"], [*rows, ["phase 2's lead over `nearest`", lead]])


def courier_table() -> str:
    players = COURIER_STAGES | _scripted("naive", "greedy")
    # A subtask at a time, while the reference's plans for it are still cached.
    columns = [[cell(score("courier", name, subtask)) for name in players] for subtask in COURIER.tiers]
    points = [f"{contest_points(name):.0f}" for name in players]
    header = ["Player", *(f"Subtask {each}" for each in COURIER.tiers), "Points"]
    return table(header, zip(players.values(), *columns, points, strict=True))


def _controls(players: Mapping[str, str]) -> dict[str, str]:
    return {name: f"control: {label}" for name, label in players.items()}


def _scripted(*names: str) -> dict[str, str]:
    return {name: f"`{name}`" for name in names}


def tables() -> list[str]:
    return [shipment_table(), pack_route_table(), courier_table()]


def draw_curve(figure: Figure) -> None:
    figure.set_size_inches(10, 6)
    (shipment, last_resorts), (pack_route, courier) = figure.subplots(2, 2)
    for tier in SHIPMENT_TIERS:
        _draw_scores(shipment, "shipment", tier, {"base": "base"} | EVERY_STAGE)
    shipment.set(title="Shipments, from a random teacher", ylabel="score on unseen tasks", ylim=(0, 1))
    _draw_scores(last_resorts, "shipment", "medium", LAST_RESORTS_STAGES)
    last_resorts.axhline(score("shipment", "first_fit", "medium").mean, c="grey", ls="--", label="first_fit")
    last_resorts.set(title="Shipments, from a good teacher", ylabel="score on unseen tasks", ylim=(0.8, 1))
    _draw_scores(pack_route, "pack_route", "medium", PACK_ROUTE_STAGES)
    pack_route.axhline(score("pack_route", "nearest", "medium").mean, c="grey", ls="--", label="nearest stop")
    pack_route.set(title="Pack and route", ylabel="grade on unseen tasks", ylim=(0, 1))
    courier.plot(
        list(COURIER_STAGES.values()), list(map(contest_points, COURIER_STAGES)), "o-", label="model"
    )
    courier.axhline(contest_points("greedy"), c="grey", ls="--", label="greedy")
    courier.set(title="Courier", ylabel="the contest's points", ylim=(0, 100))
    for axes in figure.axes:
        axes.margins(x=0.15)
        axes.legend(frameon=False, loc="lower right")


def _draw_scores(axes: Axes, env: str, tier: str, stages: Mapping[str, str]) -> None:
    means = [score(env, name, tier) for name in stages]
    errors = [[each.mean - each.ci95[0] for each in means], [each.ci95[1] - each.mean for each in means]]
    axes.errorbar(
        list(stages.values()), [each.mean for each in means], errors, fmt="o-", capsize=3, label=tier
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curve", type=Path, help="Draw the scores in this PNG file.")
    curve = parser.parse_args().curve
    print(*tables(), sep="\n\n")
    if curve:
        curve.write_bytes(render(draw_curve, "png"))
