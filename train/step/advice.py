"""Reading a phase's log for signs that it has stopped teaching, and what to change then."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from dispatchlab.config import Phase

History = Sequence[Mapping[str, Any]]

_SOLVED_SCORE = 0.9
_RECENT_STEPS = 10
_MOSTLY = 0.8
_NO_VARIETY = 0.02
"""In nats a reply. A group of eight then differs at about one state in forty."""


def tie_advice(history: History, phase: Phase) -> str | None:
    """Why the phase should end, if its last `max_tied_steps` steps all had nothing to learn from."""
    steps = _steps(history)[-phase.max_tied_steps :]
    if len(steps) < phase.max_tied_steps or any(row["tied_groups"] < 1 for row in steps):
        return None
    tied = f"Every group had equal rewards for {len(steps)} steps"
    if (score := _own_score(steps, phase)) is None:
        return f"{tied}. If the val score is low, raise the temperature or imitation."
    tied += f", at a score of {score:.2f}"
    if score >= _SOLVED_SCORE:
        return f"{tied}: these tasks are solved. Move on to harder ones, or raise the temperature."
    return f"{tied}: the model never succeeds. Try a longer warm start, easier tasks or a higher temperature."


def warnings_of(history: History, phase: Phase) -> dict[str, str]:
    """What has gone wrong in the last few steps, each under a name."""
    steps = _steps(history)
    found: dict[str, str] = {}
    if len(steps) < _RECENT_STEPS:
        return found
    first, recent = steps[:_RECENT_STEPS], steps[-_RECENT_STEPS:]
    score = _own_score(recent, phase)
    if _has_become_usual("episodes/did_nothing", first, recent):
        critic = (
            ", or use a less skilled critic" if phase.credit == "reply" and phase.critic != "idle" else ""
        )
        found["idle"] = (
            "The model has learned to do nothing: its replies are well formed, and change nothing. "
            f"Lower the rewards' penalties, so that a try can pay{critic}."
        )
    elif _mean(recent, "reply_entropy", _NO_VARIETY) < _NO_VARIETY and (score or 0) < _SOLVED_SCORE:
        found["entropy"] = (
            "The model has collapsed: it gives one reply to nearly every state. Unless its val score is "
            "good, lower learning_rate, or raise temperature, trainer.entropy_coef or imitation."
        )
    if _has_become_usual("cut_off", first, recent):
        found["form"] = (
            "The model has collapsed: most of its replies now run on until they are cut off. "
            "Lower learning_rate, or raise imitation or beta."
        )
    return found


def _steps(history: History) -> History:
    return [row for row in history if "tied_groups" in row]


def _has_become_usual(key: str, first: History, recent: History) -> bool:
    return _mean(recent, key, 0) >= _MOSTLY and _mean(first, key, 0) < _MOSTLY / 2


def _own_score(steps: History, phase: Phase) -> float | None:
    """With a critic, `score` is partly its work. `None` if the model has played no episode to its end."""
    key = "episodes/score" if phase.credit == "reply" else "score"
    scores = [row[key] for row in steps if row.get(key) is not None]
    return fmean(scores) if scores else None


def _mean(steps: History, key: str, default: float) -> float:
    """A step that lacks the figure is left out, unless most of them do."""
    values = [row[key] for row in steps if row.get(key) is not None]
    return fmean(values) if 2 * len(values) >= len(steps) else default
