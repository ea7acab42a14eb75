"""Whole plans by a rule for the next move."""

from collections.abc import Callable, Sequence

from dispatchlab.envs.pack_route.rounds import Move, first_round, fits_in_steps
from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion, nearest_neighbour
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.task import Instance, Plan


def nearest_move(moves: Sequence[Move]) -> Move:
    """The nearest stop that fits whole, or else the depot, or else a part of the nearest stop."""
    return next((move for move in moves if move.whole), moves[0])


def plan_by_moves(instance: Instance, choose: Callable[[Sequence[Move]], Move]) -> Plan:
    now = first_round(instance)
    while now.moves:
        now = now.after(choose(now.moves))
    return now.plan()


def nearest_plan(instance: Instance) -> Plan:
    """By the menus of `steps`, which look ahead. Where those are dear to make, plain nearest neighbour."""
    day = Day(instance)
    if fits_in_steps(instance) and (instance.plain or not day.skipped(cheapest_insertion(day))):
        return plan_by_moves(instance, nearest_move)
    return day.plan(min(nearest_neighbour(day), nearest_neighbour(day, split=True), key=day.rank))
