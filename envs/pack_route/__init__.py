"""Pack and route: which parcels ride in which van, and in what order each van makes its stops."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from dispatchlab.envs.base import Environment, Policy, Script, Situation
from dispatchlab.envs.pack_route.episode import OneShotEpisode
from dispatchlab.envs.pack_route.plans import parse_plan, write_plan
from dispatchlab.envs.pack_route.prompts import FULL_MATRIX_STOPS
from dispatchlab.envs.pack_route.task import Instance, PackRouteTask, Van
from dispatchlab.envs.replies import to_json
from dispatchlab.envs.transcript import Transcript

__all__ = ["PackRouteEnvironment"]

_LICENCE = (
    "These tasks derive from the 2021 Amazon Last Mile Routing Research Challenge (Merchán et al., 2022) "
    "and are licensed CC BY-NC 4.0: give credit, and make no commercial use of them."
)


def _random_split(situation: Situation[Instance]) -> str:
    instance = situation.view
    stops = situation.random().sample(instance.stops, len(instance.stops))
    return write_plan(tuple(Van(route=tuple(stops[van :: instance.vans])) for van in range(instance.vans)))


class PackRouteEnvironment(Environment[PackRouteTask]):
    name = "pack_route"
    task_type = PackRouteTask
    modes = ("one_shot", "full_matrix")
    policies = MappingProxyType({"idle": Script(lambda _: "[]"), "random": Script(_random_split)})

    def start(self, task: PackRouteTask, mode: str) -> OneShotEpisode:
        return OneShotEpisode(task, mode == "full_matrix" or len(task.instance.stops) <= FULL_MATRIX_STOPS)

    def teacher(self, task: PackRouteTask) -> Policy | None:
        plan = (task.reference.plans or {}).get("optimum")
        return None if plan is None else Script(lambda _: write_plan(plan))

    def to_answer(self, transcript: Transcript) -> dict[str, Any]:
        plan, _ = parse_plan("".join(transcript.replies))
        if plan is None:
            return super().to_answer(transcript)
        return {"vans": [{"route": van.route, "parcels": van.parcels or ()} for van in plan]}

    def from_answer(self, fields: Mapping[str, Any]) -> list[str] | None:
        return [to_json(fields["vans"])] if "vans" in fields else None

    def notice(self, task: PackRouteTask) -> str | None:
        route_id = (task.reference.model_extra or {}).get("route_id") or (task.meta or {}).get("route_id")
        return _LICENCE if str(route_id).startswith("RouteID_") else None
