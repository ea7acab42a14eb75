"""What an episode leaves behind once its plan is in, in any way to play."""

from dataclasses import dataclass

from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.rules import (
    Inspection,
    feasibility,
    floor_cost,
    grade_cost,
    inspect,
    simple_bound,
)
from dispatchlab.envs.pack_route.solvers import reference
from dispatchlab.envs.pack_route.task import PackRouteTask, Plan
from dispatchlab.envs.transcript import Facts, Outcome, TurnForm
from dispatchlab.errors import InputError

NO_PLAN = "no plan that can be read"


@dataclass(frozen=True)
class Assignment:
    """A day to plan, with the names that it is shown in, and the way to grade it."""

    task: PackRouteTask
    aliases: DayAliases
    time_limit: float | None = None
    """For the solver that stands in for a missing answer key."""

    def facts(self, plan: Plan | None, form: TurnForm | None) -> Facts:
        """The score is the data set's own grade, which it takes from PortSimEnv (FineEnvs)."""
        instance = self.task.instance
        found = inspect(instance, plan or ())
        valid = found.valid or self._skips_only_what_it_must(found)
        metrics: dict[str, float | bool | None] = {"valid": valid, "cost_s": found.cost_s if valid else None}
        if not instance.plain:
            metrics["unserved"] = len(found.skipped)
        if unknown_keys := instance.unknown_keys():
            metrics["unchecked_keys"] = len(unknown_keys)
        if self.task.benchmark and (key := self.task.reference):
            metrics["gap"] = found.cost_s / (key.optimum_s or 1) - 1 if valid else None
        if valid:
            outcome = Outcome(self._grade(found), None, metrics)
        else:
            outcome = Outcome(0.2 * found.clean_share, NO_PLAN if plan is None else found.errors[0], metrics)
        return Facts(
            outcome,
            forms=() if form is None else (form,),
            progress=1.0 if valid else feasibility(found),
            items=len(instance.stops),
        )

    def _skips_only_what_it_must(self, found: Inspection) -> bool:
        """A day that is too full has no plan for every stop, so the best known sets how many may be left."""
        if self.task.reference or self.task.instance.plain or not (found.drivable and found.riders):
            return False
        return len(found.skipped) <= len(self._best_known(found).skipped)

    def _grade(self, found: Inspection) -> float:
        if key := self.task.reference:
            return grade_cost(found.cost_s, key.optimum_s, key.floor_s)
        best = min(self._best_known(found), found, key=lambda each: each.rank)
        # A benchmark's fleet has no limit, so the published floor, which counts every van, means nothing.
        floor = simple_bound if self.task.benchmark else floor_cost
        return grade_cost(found.cost_s, best.cost_s, floor(self.task.instance))

    def _best_known(self, found: Inspection) -> Inspection:
        shown = self.aliases.instance  # which the reference policy solves too, so that the two share a solve
        try:
            return inspect(shown, reference.best_known(shown, self.time_limit))
        except InputError:  # the plan packs what the solver couldn't
            return found
