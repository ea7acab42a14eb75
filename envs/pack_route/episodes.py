"""Starting a day in a mode, and reading back what was planned."""

from collections.abc import Sequence
from functools import partial

from dispatchlab.envs.menus import STEPS
from dispatchlab.envs.pack_route.aliases import DayAliases
from dispatchlab.envs.pack_route.grading import Assignment
from dispatchlab.envs.pack_route.news import Wave
from dispatchlab.envs.pack_route.news_episode import NewsEpisode, NewsInSteps, Part
from dispatchlab.envs.pack_route.one_shot import OneShotEpisode
from dispatchlab.envs.pack_route.steps import StepEpisode
from dispatchlab.envs.pack_route.task import PackRouteTask
from dispatchlab.envs.pack_route.tools import ToolEpisode


def start(task: PackRouteTask, mode: str, time_limit: float | None = None) -> Part | NewsEpisode:
    assignment = Assignment(task, DayAliases(task.instance), time_limit)
    if task.instance.news is None:
        return _start_part(mode, assignment)
    return (NewsInSteps if mode == STEPS else NewsEpisode)(assignment, partial(_start_part, mode))


def waves_in(task: PackRouteTask, replies: Sequence[str], mode: str) -> list[Wave]:
    """None if the replies hold no plan, and two only on a day with news."""
    episode = start(task, mode)
    for reply in replies:
        episode.step(reply)
    if isinstance(episode, NewsEpisode):
        return episode.waves()
    return [] if episode.plan is None else [Wave(task.instance, episode.plan)]


def _start_part(mode: str, assignment: Assignment) -> Part:
    if mode == STEPS:
        return StepEpisode(assignment)
    return ToolEpisode(assignment) if mode == "tools" else OneShotEpisode(assignment, mode)
