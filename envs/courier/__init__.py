"""RoboCourier: steer a robot with one fixed sequence of actions, across ice, wind and traffic lights."""

import re
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from dispatchlab.envs.base import Environment, Policy
from dispatchlab.envs.courier import generator
from dispatchlab.envs.courier.actions import Action, parse_answer
from dispatchlab.envs.courier.contest_files import ContestFiles
from dispatchlab.envs.courier.episode import CourierEpisode, read
from dispatchlab.envs.courier.policies import EXPLOITS, HALFWAY, POLICIES, fixed, planning
from dispatchlab.envs.courier.rules import Rules
from dispatchlab.envs.courier.solvers import solve
from dispatchlab.envs.courier.task import POINTS, CourierTask
from dispatchlab.envs.courier.world import world_of
from dispatchlab.envs.transcript import Transcript

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Action", "CourierEnvironment"]


class CourierEnvironment(Environment[CourierTask]):
    name = "courier"
    task_type = CourierTask
    modes = ("traced", "contest")
    tiers = tuple(map(str, POINTS))
    policies = MappingProxyType(POLICIES)
    exploits = EXPLOITS
    learner = HALFWAY
    file_format = ContestFiles()
    rules: Rules = Rules()

    def start(self, task: CourierTask, mode: str) -> CourierEpisode:
        return CourierEpisode(world_of(task.scenario, self.rules), task.subtask, mode)

    def generate(self, tier: str, task_id: str, random: Random) -> CourierTask:
        return generator.generate(int(tier), task_id, random, self.rules)

    def resolve_tier(self, name: str) -> str:
        return super().resolve_tier(re.sub(r"(?i)^subtask[-_ ]?", "", name))

    def reference_within(self, seconds: float) -> Policy:
        return planning(lambda world, _: solve(world, seconds))

    def teacher(self, task: CourierTask) -> Policy | None:
        return fixed(parse_answer(task.target_actions)) if task.target_actions else super().teacher(task)

    def draw(self, figure: "Figure", task: CourierTask, replies: Sequence[str], mode: str) -> None:
        from dispatchlab.envs.courier.drawing import draw_path

        draw_path(figure, world_of(task.scenario, self.rules), read("".join(replies[:1]), mode))

    def tier_of(self, task: CourierTask) -> str:
        return str(task.subtask)

    def from_answer(self, fields: Mapping[str, Any], mode: str) -> list[str] | None:
        return [fields["answer"]] if "answer" in fields else None

    def points(self, transcripts: Sequence[Transcript]) -> dict[str, tuple[float, float]]:
        outcomes, points = [each.facts.outcome for each in transcripts], {}
        for subtask, most in POINTS.items():
            scores = [each.score for each in outcomes if each.metrics["subtask"] == subtask]
            points[f"subtask {subtask}"] = (most * fmean(scores or [0.0]), float(most))
        return points | {"total": (sum(got for got, _ in points.values()), sum(POINTS.values()))}
