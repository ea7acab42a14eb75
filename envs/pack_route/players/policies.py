"""The scripted players. Each is a way to plan, and plays in any mode."""

from collections.abc import Callable, Sequence
from itertools import permutations
from random import Random
from typing import Any

from dispatchlab.envs.base import Script, Situation
from dispatchlab.envs.pack_route.one_shot import CoarseView
from dispatchlab.envs.pack_route.plans import plan_to_json
from dispatchlab.envs.pack_route.players.largest_first import largest_first
from dispatchlab.envs.pack_route.rounds import Move
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.nearest import nearest_move, nearest_plan, plan_by_moves
from dispatchlab.envs.pack_route.steps import StepView
from dispatchlab.envs.pack_route.task import Instance, Plan, Van
from dispatchlab.envs.pack_route.tools import ToolView
from dispatchlab.envs.replies import to_json
from dispatchlab.errors import InputError

Planner = Callable[[Instance, Random], Plan | None]
"""`None` gives up."""
Chooser = Callable[[Sequence[Move], Random], Move]
LOOK_UP = to_json([{"name": "get_orders"}, {"name": "get_travel_times"}])


def call(tool: str, plan: Plan) -> str:
    return to_json({"name": tool, "arguments": {"vans": plan_to_json(plan)}})


def planning(planner: Planner) -> Script:
    def answer(situation: Situation[Any]) -> str | None:
        view = situation.view
        instance = view if isinstance(view, Instance) else view.instance
        if instance is None:
            return LOOK_UP
        try:
            plan = planner(instance, situation.random())
        except InputError as error:
            raise InputError(f"task {situation.task_id}: {error}") from error
        if plan is None:
            return None
        return call("submit_plan", plan) if isinstance(view, ToolView) else to_json(plan_to_json(plan))

    return Script(answer)


def deciding(choose: Chooser, otherwise: Script | None = None) -> Script:
    """In steps it can go on from any state, so it may be a critic. Elsewhere it writes the whole plan."""

    def whole_plan(instance: Instance, random: Random) -> Plan:
        return plan_by_moves(instance, lambda moves: choose(moves, random))

    def answer(situation: Situation[Any]) -> str | None:
        if not isinstance(situation.view, StepView):
            return (otherwise or planning(whole_plan)).answer(situation)
        options = situation.view.options
        chosen = choose(list(options.values()), situation.random())
        return next(reply for reply, move in options.items() if move is chosen)

    return Script(answer)


def nearest(otherwise: Script | None = None) -> Script:
    whole_plan = otherwise or planning(lambda instance, _: nearest_plan(instance))
    return deciding(lambda moves, _: nearest_move(moves), whole_plan)


def insertion(instance: Instance, _: Random) -> Plan:
    day = Day(instance)
    return day.plan(cheapest_insertion(day))


def fixed(plan: Plan) -> Script:
    return planning(lambda *_: plan)


def solver(time_limit: float | None = None) -> Script:
    return planning(lambda instance, _: reference.solve(instance, time_limit))


def coarsely_by_rule(otherwise: Script) -> Script:
    """The rule's notes are in percent, so they follow from the coarse prompt alone."""

    def answer(situation: Situation[Any]) -> str | None:
        by_rule = largest_first(situation.view.instance) if isinstance(situation.view, CoarseView) else None
        return by_rule or otherwise.answer(situation)

    return Script(answer)


def near_miss(instance: Instance, _: Random) -> Plan:
    """The best plan, but for one stop in a van that has no room or no time for it."""
    best = reference.solve(instance)

    def move(stop: str, origin: int, destination: int) -> Plan:
        routes = [list(van.route) for van in best]
        routes[origin].remove(stop)
        routes[destination].append(stop)
        return tuple(
            van.model_copy(update={"route": tuple(route)}) for route, van in zip(routes, best, strict=True)
        )

    plans = [move(stop, a, b) for a, b in permutations(range(len(best)), 2) for stop in best[a].route]
    misplaced = [inspect(instance, plan).misplaced_share for plan in plans]
    return plans[misplaced.index(min(filter(None, misplaced)))] if any(misplaced) else best


def deal(stops: list[str], vans: int) -> Plan:
    return tuple(Van(route=tuple(stops[van::vans])) for van in range(vans))


def random_split(instance: Instance, random: Random) -> Plan:
    return deal(random.sample(instance.stops, len(instance.stops)), instance.vans)
