"""Playing a val episode again, to find the reply that lost its score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise

from dispatchlab.envs import Policy, Problem, Transcript, play
from dispatchlab.envs.loop import Replay, has_menus, play_on
from dispatchlab.errors import InputError
from dispatchlab.explanation import explain
from dispatchlab.report.charts import picture
from dispatchlab.report.reading import RunRecord, ValEpisode

_NOTICEABLE = 0.005
"""The least difference in score that shows at two decimals."""


@dataclass(frozen=True)
class Mistake:
    """The reply after which the most score was out of reach, even for the solver."""

    number: int
    """Counted from 1."""
    reply: str | None
    """`None` where the mistake was to stop."""
    better_reply: str
    reachable_before: float
    reachable_after: float


@dataclass
class Review:
    episode: ValEpisode
    reasons: list[str] = field(default_factory=list)
    expert: str = "solver"
    mistake: Mistake | None = None
    pictures: dict[str, str] = field(default_factory=dict)
    """Of the model's outcome and the expert's, by caption."""

    @property
    def mistake_at(self) -> int | None:
        """The mistake's place among the episode's messages."""
        messages = self.episode.messages
        places = [place for place, each in enumerate(messages) if each.role == "assistant"]
        return [*places, len(messages)][min(self.mistake.number - 1, len(places))] if self.mistake else None


def reasons_for(run: RunRecord, episode: ValEpisode) -> list[str]:
    """Why a stored episode lost its points, or nothing if its task is no longer stored."""
    if (problem := run.problem(episode)) is None:
        return []
    reasons = []
    with run.noting_gaps():
        transcript = _replay(problem, episode.replies)
        reasons += [reason.text for reason in explain(transcript, episode.cut_off)]
        if abs((score := transcript.facts.outcome.score) - episode.score) > _NOTICEABLE:
            reasons.append(f"This is by the installed version's rules, which score the episode {score:.2f}.")
    return reasons


def review_episode(run: RunRecord, episode: ValEpisode, drawn: bool) -> Review:
    """As much as the run folder and the environment allow. A drawing is slow, so it is optional."""
    review = Review(episode, reasons_for(run, episode))
    if (problem := run.problem(episode)) is None:
        return review
    plays = {f"The model: {episode.score:.2f}": episode.replies}
    review.expert, expert = _expert(problem)
    with run.noting_gaps():
        if expert and review.reasons:
            review.mistake = costliest_reply(problem, episode.replies, expert)
        if expert and review.mistake and drawn:
            alone = play_on(problem, [], expert)
            plays[f"The {review.expert}: {alone.facts.outcome.score:.2f}"] = alone.replies
    if drawn:
        review.pictures = _draw(problem, plays)
    return review


def costliest_reply(problem: Problem, replies: Sequence[str], expert: Policy) -> Mistake | None:
    """Let the expert take over after each reply, and find where the score that it can reach falls most.

    Returns `None` if the expert does no better than these replies, wherever it takes over.
    """

    @cache
    def taken_over(after: int) -> Transcript:
        # One past the last reply stands for the episode as it really ended.
        return play_on(problem, replies[:after], expert if after <= len(replies) else None)

    def reachable(after: int) -> float:
        return taken_over(after).facts.outcome.score

    place = _steepest_fall(reachable, len(replies) + 1)
    better = taken_over(place).replies[place:]
    if reachable(place) - reachable(place + 1) < _NOTICEABLE or not better:
        return None
    reply = replies[place] if place < len(replies) else None
    return Mistake(place + 1, reply, better[0], reachable(place), reachable(place + 1))


def _steepest_fall(height: Callable[[int], float], end: int) -> int:
    """The place from which one step falls furthest. Each height costs a solve, so few are asked for.

    The stretch that falls most is halved until it is one step. That is exact where the height never rises.
    """
    known = [0, end]
    while True:
        start, stop = max(pairwise(known), key=lambda stretch: height(stretch[0]) - height(stretch[1]))
        if stop - start == 1:
            return start
        known = sorted([*known, (start + stop) // 2])


def _expert(problem: Problem) -> tuple[str, Policy | None]:
    # A solver that answers with a whole plan can't go on from one decision of a menu.
    if has_menus(problem) or "reference" not in problem.environment.policies:
        return "teacher", problem.environment.teacher(problem.task)
    return "solver", problem.environment.policies["reference"]


def _replay(problem: Problem, replies: Sequence[str]) -> Transcript:
    return play([problem], Replay({problem.task.id: replies}))[0]


def _draw(problem: Problem, plays: dict[str, list[str]]) -> dict[str, str]:
    draw = partial(problem.environment.draw, task=problem.task, mode=problem.mode)
    try:
        return {caption: picture(partial(draw, replies=replies)) for caption, replies in plays.items()}
    except InputError:  # an environment need not draw
        return {}
