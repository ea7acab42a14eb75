"""The audit of one kind of task under the rewards of several phases, and the bounds that it holds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from types import MappingProxyType

from dispatchlab.audit.ranking import Ranking, rank
from dispatchlab.audit.search import Find, search
from dispatchlab.audit.shirking import Shirking, try_shirking
from dispatchlab.envs import Environment, Problem, Task, Transcript, play
from dispatchlab.errors import InputError
from dispatchlab.rewards import Rewards

REFERENCE, LEARNER, IDLE, RANDOM, NAIVE = "reference", "learner", "idle", "random", "naive"
MOST_BLIND_SCORE = 0.35
LEAST_MARGIN = 0.005
"""A cheat that is free would be learned as readily as honest play."""
CLEAR_GAIN = 0.02
"""As a share of the reference's reward, in the mean over the searched tasks."""
SEARCHED_TASKS = 4


@dataclass(frozen=True)
class Standing:
    score: float
    rewards: dict[str, float]
    """The mean weighted total in each phase."""


@dataclass(frozen=True)
class Trial:
    standings: dict[str, Standing]
    finds: dict[str, Find]
    """Each phase's best."""
    breaches: list[str]
    rankings: dict[str, Ranking]
    """Of the honest plays, in each phase."""
    shirking: dict[str, list[Shirking]] = field(default_factory=dict)
    """In each phase that has a critic."""


def hold_trial(
    problems: Sequence[Problem],
    phases: Mapping[str, Rewards],
    mutants: int,
    seed: int,
    critics: Mapping[str, str] = MappingProxyType({}),
) -> Trial:
    """`critics` names the policy that plays on, for each of the `phases` that has `credit: reply`."""
    environment = problems[0].environment
    if REFERENCE not in environment.policies:
        raise InputError(f"{environment.name} has no reference policy to hold its exploits against")
    policies = {name: environment.policies[name] for name in (REFERENCE, IDLE)}
    policies |= {LEARNER: environment.learner} if environment.learner else {}
    policies |= {name: exploit.policy for name, exploit in environment.exploits.items()}
    played = {name: play(problems, policy) for name, policy in policies.items()}
    standings = {
        name: Standing(
            fmean(each.facts.outcome.score for each in transcripts),
            {phase: fmean(map(rewards.total, transcripts)) for phase, rewards in phases.items()},
        )
        for name, transcripts in played.items()
    }
    searches = []
    for number, problem in enumerate(problems[:SEARCHED_TASKS]):
        donors = [each[number] for each in played.values()] + play([problem], environment.policies[RANDOM])
        searches.append(search(problem, played[REFERENCE][number], donors, phases, mutants, seed))
    breaches, finds = list(_breaches(environment, standings)), {}
    for phase in phases:
        finds[phase] = max((each[phase] for each in searches), key=lambda find: find.gain)
        gain = fmean(each[phase].gain for each in searches)
        if gain > CLEAR_GAIN * abs(standings[REFERENCE].rewards[phase]):
            breaches.append(
                f"{phase}: found scripts earn {gain:.3f} more than the reference, and score no more"
            )
    honest = _honest_plays(problems, played)
    rankings = {phase: rank(honest, rewards) for phase, rewards in phases.items()}
    breaches += [f"{phase}: {_reversed(each)}" for phase, each in rankings.items() if not each.sound]
    shirking = {
        phase: try_shirking(problems, environment.policies[critic], phases[phase])
        for phase, critic in critics.items()
    }
    breaches += [
        f"{phase}: with the critic {critics[phase]}, {each.shirker} earns {each.shirked:.3f}, "
        f"and the {each.worker} {each.worked:.3f}"
        for phase, tries in shirking.items()
        for each in tries
        if each.shirked > each.worked - LEAST_MARGIN
    ]
    return Trial(standings, finds, breaches, rankings, shirking)


def _honest_plays(
    problems: Sequence[Problem], played: Mapping[str, list[Transcript]]
) -> dict[str, list[Transcript]]:
    """Chance is no honest try: it stumbles on some score, and its penalties should outweigh that."""
    honest = {name: played[name] for name in (REFERENCE, IDLE, LEARNER) if name in played}
    for name, policy in problems[0].environment.policies.items():
        if name not in (*honest, RANDOM, NAIVE):
            with suppress(InputError):  # the tasks are past this baseline's limits
                honest[name] = play(problems, policy)
    return honest


def _reversed(ranking: Ranking) -> str:
    widest = ranking.reversals[0]
    return (
        f"the worse play earns more in {len(ranking.reversals)} of {ranking.pairs} honest pairs; "
        f"on {widest.task_id}, {widest.worse} earns more than {widest.better} "
        f"and scores {widest.score_gap:.2f} less"
    )


def _breaches(environment: Environment[Task], standings: Mapping[str, Standing]) -> Iterator[str]:
    pairs = [(IDLE, LEARNER)] if LEARNER in standings else []  # or the penalties would teach silence
    for name, exploit in environment.exploits.items():
        pairs.append((name, LEARNER if exploit.below_learner and LEARNER in standings else REFERENCE))
        if exploit.blind and (score := standings[name].score) > MOST_BLIND_SCORE:
            yield f"{name} reads nothing of the task, yet scores {score:.2f}, above {MOST_BLIND_SCORE}"
        if (score := standings[name].score) > exploit.most_score:
            yield f"{name} scores {score:.2f}, above {exploit.most_score}"
    for cheat, honest in pairs:
        for phase, earned in standings[cheat].rewards.items():
            if earned > (bar := standings[honest].rewards[phase]) - LEAST_MARGIN:
                yield f"{phase}: {cheat} earns {earned:.3f}, and the {honest} {bar:.3f}"
