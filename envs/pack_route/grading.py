"""What an episode leaves behind once its plan is in, in either way to play."""

from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.rules import feasibility, floor_cost, grade_cost, inspect
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.task import PackRouteTask, Plan
from dispatchlab.envs.transcript import Facts, Outcome, TurnForm
from dispatchlab.errors import InputError

NO_PLAN = "no plan that can be read"


def facts_of(task: PackRouteTask, plan: Plan | None, form: TurnForm | None) -> Facts:
    """The score is the data set's own grade, which it takes from PortSimEnv (FineEnvs)."""
    inspection = inspect(task.instance, plan or ())
    cost = inspection.cost_s if inspection.valid else None
    score = 0.2 * inspection.clean_share if cost is None else _grade(task, cost)
    flaw = NO_PLAN if plan is None else next(iter(inspection.errors), None)
    return Facts(
        outcome=Outcome(score, flaw, {"valid": inspection.valid, "cost_s": cost}),
        forms=() if form is None else (form,),
        progress=feasibility(inspection, task.instance),
        items=len(task.instance.stops),
    )


def _grade(task: PackRouteTask, cost: int) -> float:
    if task.reference is not None:
        return grade_cost(cost, task.reference.optimum_s, task.reference.floor_s)
    try:
        # The reference policy solves the day as it is shown, and the two share one cached solve.
        shown = DayAliases(task.instance).instance
        optimum = inspect(shown, reference.solve(shown)).cost_s
    except InputError:  # the plan packs what the solver couldn't, so it is the best known
        optimum = cost
    return grade_cost(cost, optimum, floor_cost(task.instance))
