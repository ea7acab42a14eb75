"""RoboCourier: steer a robot with one fixed sequence of actions, across ice, wind and traffic lights."""

import re
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from dispatchlab.envs.base import Environment, Policy
from dispatchlab.envs.courier import generator
from dispatchlab.envs.courier.actions import Action, Reading, parse_answer
from dispatchlab.envs.courier.contest_files import ContestFiles
from dispatchlab.envs.courier.episode import CourierEpisode, read
from dispatchlab.envs.courier.policies import EXPLOITS, HALFWAY, POLICIES, fixed, greedy_in_steps, planning
from dispatchlab.envs.courier.rules import Rules
from dispatchlab.envs.courier.solvers import solve
from dispatchlab.envs.courier.steps import StepEpisode, as_whole_answer
from dispatchlab.envs.courier.task import POINTS, CourierTask
from dispatchlab.envs.courier.world import world_of
from dispatchlab.envs.menus import STEPS
from dispatchlab.envs.transcript import Transcript

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Action", "CourierEnvironment"]


class CourierEnvironment(Environment[CourierTask]):
    """Steer a delivery robot across a grid with one fixed sequence of actions. See docs/courier.md."""

    name = "courier"
    task_type = CourierTask
    modes = ("traced", "contest", STEPS)
    tiers = tuple(map(str, POINTS))
    policies = MappingProxyType(POLICIES)
    exploits = EXPLOITS
    learner = HALFWAY
    file_format = ContestFiles()
    rules: Rules = Rules()

    def start(self, task: CourierTask, mode: str) -> CourierEpisode | StepEpisode:
        world = world_of(task.scenario, self.rules)
        if mode == STEPS:
            return StepEpisode(task.id, world, task.subtask)
        return CourierEpisode(world, task.subtask, mode)

    def generate(self, tier: str, task_id: str, random: Random) -> CourierTask:
        return generator.generate(int(tier), task_id, random, self.rules)

    def resolve_tier(self, name: str) -> str:
        return super().resolve_tier(re.sub(r"(?i)^subtask[-_ ]?", "", name))

    def reference_within(self, seconds: float) -> Policy:
        return planning(lambda world, _: solve(world, seconds))

    def teacher(self, task: CourierTask) -> Policy | None:
        whole = fixed(parse_answer(task.target_actions)) if task.target_actions else POLICIES["reference"]
        return greedy_in_steps(otherwise=whole)

    def draw(self, figure: "Figure", task: CourierTask, replies: Sequence[str], mode: str) -> None:
        from dispatchlab.envs.courier.drawing import draw_path

        draw_path(figure, world_of(task.scenario, self.rules), self._reading_of(task, replies, mode))

    def _reading_of(self, task: CourierTask, replies: Sequence[str], mode: str) -> Reading:
        episode = self.start(task, mode)
        if not isinstance(episode, StepEpisode):
            return read("".join(replies[:1]), mode)
        for reply in replies:
            episode.step(reply)
        return episode.reading()

    def tier_of(self, task: CourierTask) -> str:
        return str(task.subtask)

    def from_answer(self, fields: Mapping[str, Any], mode: str) -> list[str] | None:
        if mode == STEPS and isinstance(answer := fields.get("answer"), str):
            return [as_whole_answer(answer)] if answer else []
        return [fields["answer"]] if "answer" in fields else None

    def points(self, transcripts: Sequence[Transcript]) -> dict[str, tuple[float, float]]:
        outcomes, points = [each.facts.outcome for each in transcripts], {}
        for subtask, most in POINTS.items():
            scores = [each.score for each in outcomes if each.metrics["subtask"] == subtask]
            points[f"subtask {subtask}"] = (most * fmean(scores or [0.0]), float(most))
        return points | {"total": (sum(got for got, _ in points.values()), sum(POINTS.values()))}
