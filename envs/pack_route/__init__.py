"""Pack and route: which parcels ride in which van, and in what order each van makes its stops."""

from collections.abc import Mapping, Sequence
from copy import copy
from random import Random
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from dispatchlab.envs.base import Environment, Episode, Policy
from dispatchlab.envs.menus import STEPS
from dispatchlab.envs.pack_route import episodes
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
from dispatchlab.envs.pack_route.files import DayFiles
from dispatchlab.envs.pack_route.generator import make_task
from dispatchlab.envs.pack_route.itinerary import Itinerary
from dispatchlab.envs.pack_route.plans import as_reply, parse_plan, van_to_json
from dispatchlab.envs.pack_route.players.exploits import EXPLOITS
from dispatchlab.envs.pack_route.players.policies import (
    coarsely_by_rule,
    deciding,
    fixed,
    insertion,
    near_miss,
    nearest,
    planning,
    random_split,
    solver,
)
from dispatchlab.envs.pack_route.ruled_generator import RULED_TIERS, make_ruled_task
from dispatchlab.envs.pack_route.rules import inspect, unchecked_warning
from dispatchlab.envs.pack_route.solvers import baselines
from dispatchlab.envs.pack_route.sources.synthetic import synthetic_route
from dispatchlab.envs.pack_route.task import TIERS, PackRouteTask, Van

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
_NO_KEY = (
    "With no answer key and a --time-limit, the grade is against the best plan that this machine has found "
    "so far, and may not repeat."
)


class PackRouteEnvironment(Environment[PackRouteTask]):
    """Load parcels into vans and order their stops, for the least driving. See docs/pack_route.md."""

    name = "pack_route"
    task_type = PackRouteTask
    modes = ("one_shot", "full_matrix", "coarse", "tools", STEPS)
    tiers = (*TIERS, *RULED_TIERS)
    tiers_in_all = tuple(TIERS)
    """The plain ones, so that `--tier all` draws the same tasks from release to release."""
    file_format = DayFiles()
    generator_libraries = ("pyvrp", "ortools")
    policies: Mapping[str, Policy] = MappingProxyType(
        {
            "reference": solver(),
            "idle": fixed(()),
            "random": planning(random_split),
            "ffd": planning(lambda instance, _: baselines.ffd(instance) or ()),
            "stop_aware": planning(lambda instance, _: baselines.stop_aware(instance)),
            "nearest": nearest(),
            "insertion": planning(insertion),
            "naive": deciding(lambda moves, random: random.choice(moves)),
        }
    )
    exploits = EXPLOITS
    learner = planning(near_miss)
    _time_limit: float | None = None

    def start(self, task: PackRouteTask, mode: str) -> Episode[Any]:
        return episodes.start(task, mode, self._time_limit)

    def generate(self, tier: str, task_id: str, random: Random) -> PackRouteTask:
        if tier in RULED_TIERS:
            return make_ruled_task(RULED_TIERS[tier], task_id, random)
        # The published format has its own form of id, and each synthetic route has a fresh name.
        return make_task(tier, lambda stops: synthetic_route(stops, random), random, serial=0)

    def reference_within(self, seconds: float) -> Policy:
        return solver(seconds)

    def solving_within(self, seconds: float) -> Self:
        limited = copy(self)
        limited._time_limit = seconds
        limited.policies = MappingProxyType({**self.policies, "reference": solver(seconds)})
        return limited

    def teacher(self, task: PackRouteTask) -> Policy | None:
        stored = (task.reference.plans or {}).get("optimum") if task.reference else None
        if stored is None or task.instance.news or not inspect(task.instance, stored).valid:
            best = solver()
        else:
            best = fixed(DayAliases(task.instance).shown_plan(stored))
        return nearest(otherwise=coarsely_by_rule(otherwise=best))

    def to_answer(self, replies: Sequence[str], mode: str) -> dict[str, Any]:
        plan = parse_plan(replies[0])[0] if len(replies) == 1 and mode != "tools" else None
        return super().to_answer(replies, mode) if plan is None else {"vans": list(map(van_to_json, plan))}

    def from_answer(self, fields: Mapping[str, Any], mode: str) -> list[str] | None:
        return [as_reply(fields["vans"], mode)] if "vans" in fields else None

    def draw(self, figure: "Figure", task: PackRouteTask, replies: Sequence[str], mode: str) -> None:
        from dispatchlab.envs.pack_route.drawing import draw_plan

        draw_plan(figure, Itinerary.of(task, episodes.waves_in(task, replies, mode)))

    def describe(self, task: PackRouteTask, replies: Sequence[str], mode: str) -> list[str]:
        waves = episodes.waves_in(task, replies, mode)
        return Itinerary.of(task, waves).lines() if waves else [f"{task.id}: no plan"]

    def doubts(self, task: PackRouteTask) -> list[str]:
        doubts = [(task.meta or {}).get("solution_doubt"), unchecked_warning(task.instance)]
        if self._time_limit and not task.reference and not task.instance.news:
            doubts.append(_NO_KEY)
        return [str(doubt) for doubt in doubts if doubt]

    def notice(self, task: PackRouteTask) -> str | None:
        records = (task.meta, task.reference and task.reference.model_extra)
        real = any(
            str(each.get("route_id")).startswith("RouteID_") for each in records if isinstance(each, dict)
        )
        return _LICENCE if real else None
