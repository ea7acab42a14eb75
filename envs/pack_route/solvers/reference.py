"""The reference solver: PyVRP's plan, or a baseline's if ever that is better."""

from functools import lru_cache
from math import inf
from time import monotonic

from dispatchlab.envs.pack_route.rounds import first_round
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import baselines, known_plans
from dispatchlab.envs.pack_route.solvers.construction import cheapest_insertion, nearest_neighbour
from dispatchlab.envs.pack_route.solvers.drafts import Day
from dispatchlab.envs.pack_route.solvers.nearest import nearest_plan
from dispatchlab.envs.pack_route.solvers.search import repeatable_search, search
from dispatchlab.envs.pack_route.task import Instance, Plan


def solve(instance: Instance, time_limit: float | None = None) -> Plan:
    """A plan that serves as many stops as it can, and on a plain day all.

    With no time limit it stops on iterations, so an instance always gets the same one. The limit is for the
    search: the baselines are tried however short it is.
    """
    return _solve(instance, time_limit)


def forget() -> None:
    """Clear this process's memory of solved days, so that a solve can be timed."""
    for cached in (_solve, repeatable_search, first_round):
        cached.cache_clear()


@lru_cache(maxsize=256)
def _solve(instance: Instance, time_limit: float | None) -> Plan:
    began, day = monotonic(), Day(instance)
    drafts = (nearest_neighbour(day), nearest_neighbour(day, split=True), cheapest_insertion(day))
    rivals = [nearest_plan(instance), *map(day.plan, drafts)]
    left = None if time_limit is None else max(0.0, began + time_limit - monotonic())
    plan = _best(instance, search(instance, left), *rivals)
    found = inspect(instance, plan)
    if not any(map(day.obstacle, day.stops)):  # else no plan that visits every stop is valid
        plan = _best(
            instance, plan, *baselines.plans_that_may_beat(instance, inf if found.skipped else found.cost_s)
        )
    known_plans.keep(instance, plan, time_limit, monotonic() - began)
    return plan


def best_known(instance: Instance, time_limit: float | None = None) -> Plan:
    """The plan to grade against. It solves only if this machine has not yet looked as hard.

    With no limit it is always the plan of `solve`, so that rewards don't depend on what was run before.
    """
    if (plan := known_plans.look_up(instance, time_limit)) is not None:
        return plan
    solved = solve(instance, time_limit)
    return known_plans.look_up(instance, time_limit) or solved


def _best(instance: Instance, *plans: Plan) -> Plan:
    return min(plans, key=lambda plan: inspect(instance, plan).rank)
