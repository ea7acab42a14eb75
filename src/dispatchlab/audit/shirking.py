"""Whether a reply earns as much by leaving its work to the critic as by doing it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from dispatchlab.envs import Policy, Problem, Script, Situation, Transcript
from dispatchlab.envs.loop import Conversation, has_menus, play_on
from dispatchlab.envs.transcript import replies_in
from dispatchlab.rewards import Rewards


@dataclass(frozen=True)
class Shirking:
    """Mean total rewards, over the states of a worker's play at which the shirker would reply otherwise."""

    worker: str
    shirker: str
    worked: float
    shirked: float


def try_shirking(problems: Sequence[Problem], critic: Policy, rewards: Rewards) -> list[Shirking]:
    totals: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for problem in problems:
        for name, worker in _workers(problem, critic).items():
            for shirker, worked, shirked in _forks(problem, worker, critic):
                totals.setdefault((name, shirker), []).append((rewards.total(worked), rewards.total(shirked)))
    return [Shirking(*names, *map(fmean, zip(*pairs, strict=True))) for names, pairs in totals.items()]


def _workers(problem: Problem, critic: Policy) -> dict[str, Policy]:
    """The learner matters most: its mistakes are charged, and a critic may make a skipped move good."""
    environment = problem.environment
    workers: dict[str, Policy | None]
    if has_menus(problem):
        workers = {"best option": Script(partial(_best_option, problem, critic))}
    else:
        workers = {"reference": environment.policies["reference"], "learner": environment.learner}
    return {name: worker for name, worker in workers.items() if worker}


def _best_option(problem: Problem, critic: Policy, situation: Situation[Any]) -> str:
    """By the score. A reference that answers with a whole plan has no reply to one state."""
    so_far = replies_in(situation.messages)
    return max(situation.menu, key=lambda each: play_on(problem, [*so_far, each], critic).facts.outcome.score)


def _forks(problem: Problem, worker: Policy, critic: Policy) -> Iterator[tuple[str, Transcript, Transcript]]:
    trunk = Conversation(problem)
    while trunk.open:
        situation, so_far = trunk.situation(0), trunk.replies
        if (work := worker.reply([situation])[0]) is not None:
            worked = play_on(problem, [*so_far, work], critic)
            for name, shirk in _shirks(problem, situation).items():
                if shirk not in (None, work):
                    yield name, worked, play_on(problem, [*so_far, str(shirk)], critic)
        trunk.advance(work)


def _shirks(problem: Problem, situation: Situation[Any]) -> Mapping[str, str | None]:
    if situation.menu:  # a model can write nothing else
        return {"a random option": situation.random().choice(situation.menu)}
    return {"idle's reply": problem.environment.policies["idle"].reply([situation])[0], "an empty reply": ""}
