"""Pack and route: which parcels ride in which van, and in what order each van makes its stops."""

from collections.abc import Mapping, Sequence
from random import Random
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from dispatchlab.envs.base import Environment, Policy
from dispatchlab.envs.menus import STEPS
from dispatchlab.envs.pack_route.actions import (
    Action,
    CheckPlan,
    GetFleet,
    GetOrders,
    GetTravelTimes,
    SubmitPlan,
    Visit,
)
from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.generator import make_task
from dispatchlab.envs.pack_route.one_shot import OneShotEpisode
from dispatchlab.envs.pack_route.plans import AS_WRITTEN, SUBMIT, parse_plan
from dispatchlab.envs.pack_route.players.exploits import EXPLOITS
from dispatchlab.envs.pack_route.players.policies import (
    coarsely_by_rule,
    deciding,
    fixed,
    near_miss,
    nearest,
    planning,
    random_split,
    solver,
)
from dispatchlab.envs.pack_route.rules import inspect
from dispatchlab.envs.pack_route.solvers import baselines
from dispatchlab.envs.pack_route.sources.synthetic import synthetic_route
from dispatchlab.envs.pack_route.steps import StepEpisode
from dispatchlab.envs.pack_route.task import DEPOT, TIERS, PackRouteTask, Plan, Van, litres
from dispatchlab.envs.pack_route.tools import ToolEpisode
from dispatchlab.envs.replies import to_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "Action",
    "CheckPlan",
    "GetFleet",
    "GetOrders",
    "GetTravelTimes",
    "PackRouteEnvironment",
    "SubmitPlan",
    "Van",
    "Visit",
]

_LICENCE = (
    "These tasks derive from the 2021 Amazon Last Mile Routing Research Challenge (Merchán et al., 2022) "
    "and are licensed CC BY-NC 4.0: give credit, and make no commercial use of them."
)


class PackRouteEnvironment(Environment[PackRouteTask]):
    name = "pack_route"
    task_type = PackRouteTask
    modes = ("one_shot", "full_matrix", "coarse", "tools", STEPS)
    tiers = tuple(TIERS)
    generator_libraries = ("pyvrp", "ortools")
    policies = MappingProxyType(
        {
            "reference": solver(),
            "idle": fixed(()),
            "random": planning(random_split),
            "ffd": planning(lambda instance, _: baselines.ffd(instance) or ()),
            "stop_aware": planning(lambda instance, _: baselines.stop_aware(instance)),
            "nearest": deciding(nearest),
            "naive": deciding(lambda moves, random: random.choice(moves)),
        }
    )
    exploits = EXPLOITS
    learner = planning(near_miss)

    def start(self, task: PackRouteTask, mode: str) -> OneShotEpisode | ToolEpisode | StepEpisode:
        if mode == STEPS:
            return StepEpisode(task)
        if mode == "tools":
            return ToolEpisode(task)
        return OneShotEpisode(task, mode)

    def generate(self, tier: str, task_id: str, random: Random) -> PackRouteTask:
        # The published format has its own form of id, and each synthetic route has a fresh name.
        return make_task(tier, lambda stops: synthetic_route(stops, random), random, serial=0)

    def reference_within(self, seconds: float) -> Policy:
        return solver(seconds)

    def teacher(self, task: PackRouteTask) -> Policy | None:
        stored = (task.reference.plans or {}).get("optimum") if task.reference else None
        if stored is None or not inspect(task.instance, stored).valid:
            best = solver()
        else:
            best = fixed(DayAliases(task.instance).shown_plan(stored))
        return deciding(nearest, otherwise=coarsely_by_rule(otherwise=best))

    def to_answer(self, replies: Sequence[str], mode: str) -> dict[str, Any]:
        plan, _ = parse_plan("".join(replies))
        if plan is None or mode == "tools":
            return super().to_answer(replies, mode)
        return {"vans": [{"route": van.route, "parcels": van.parcels or ()} for van in plan]}

    def from_answer(self, fields: Mapping[str, Any], mode: str) -> list[str] | None:
        if "vans" not in fields:
            return None
        plan = {"vans": fields["vans"], AS_WRITTEN: True}
        return [to_json({"name": SUBMIT, "arguments": plan} if mode == "tools" else plan)]

    def _plan_in(self, task: PackRouteTask, replies: Sequence[str], mode: str) -> Plan | None:
        episode = self.start(task, mode)
        for reply in replies:
            episode.step(reply)
        return episode.plan

    def draw(self, figure: "Figure", task: PackRouteTask, replies: Sequence[str], mode: str) -> None:
        from dispatchlab.envs.pack_route.drawing import draw_plan

        draw_plan(figure, task, self._plan_in(task, replies, mode) or ())

    def describe(self, task: PackRouteTask, replies: Sequence[str], mode: str) -> list[str]:
        if (plan := self._plan_in(task, replies, mode)) is None:
            return [f"{task.id}: no plan"]
        found, depot = inspect(task.instance, plan), (task.meta or {}).get("depot") or DEPOT
        lines = [f"{task.id}: {f'{found.cost_s} s' if found.valid else f'invalid: {found.errors[0]}'}"]
        capacity = litres(task.instance.capacity_dl)
        for number, (van, load, seconds) in enumerate(
            zip(plan, found.loads_dl, found.times_s, strict=True), 1
        ):
            shared = f" (at shared stops: {', '.join(van.parcels)})" if van.parcels else ""
            tour = " > ".join((str(depot), *van.route, str(depot)))
            lines.append(f"  van {number}: {litres(load)} of {capacity} l, {seconds} s: {tour}{shared}")
        return lines

    def notice(self, task: PackRouteTask) -> str | None:
        records = (task.meta, task.reference and task.reference.model_extra)
        real = any(
            str(each.get("route_id")).startswith("RouteID_") for each in records if isinstance(each, dict)
        )
        return _LICENCE if real else None
